"""Checkpoints and architectures as trainers leave them."""

import argparse
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import save
from torch import nn

from connectors.errors import InputError
from monitor.encoding.formats.huggingface import class_names
from tests.encoding.helpers import IMAGES, RECORDS, model_inputs, new_encoder, small, with_softmax

STATE = small(5).state_dict()


def under(prefix, state=STATE):
    return {prefix + name: tensor for name, tensor in state.items()}


def probabilities(encoder):
    return encoder.encode(RECORDS).observations.probabilities


@pytest.fixture
def saved(tmp_path):
    def save(content):
        torch.save(content, tmp_path / "saved.ckpt")
        return tmp_path / "saved.ckpt"

    return save


CHECKPOINTS = {
    "DataParallel": under("module."),
    "compiled": under("_orig_mod.module."),
    "a training loop": {"epoch": 3, "model": STATE, "model_ema": small(5).state_dict()},
    "Lightning": {
        "state_dict": under("net.") | {"loss.weight": torch.ones(5)},
        "hyper_parameters": argparse.Namespace(rate=np.float64(0.1), data=Path("images")),
    },
    "AveragedModel": under("module.") | {"n_averaged": torch.tensor(9)},
    "dropout before a new head": {n.replace("fc.", "fc.1."): t for n, t in STATE.items()},
}


@pytest.mark.parametrize("content", CHECKPOINTS.values(), ids=CHECKPOINTS)
def test_a_checkpoint_gives_the_weights_that_are_in_it(saved, content):
    loaded = new_encoder(small, weights=saved(content)).model.module.state_dict()
    assert all(torch.equal(loaded[name], tensor) for name, tensor in STATE.items())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (under("net.", {n: t for n, t in STATE.items() if n != "fc.bias"}), "missing.*fc.bias"),
        (under("student.") | under("teacher."), "under each of"),
        (under("net.") | {"head.weight": torch.ones(2, 5)}, "beside the model, head.weight"),
        (STATE | {"fc.0.weight": torch.ones(6, 6), "fc.2.weight": torch.ones(2, 6)}, "several"),
    ],
)
def test_a_checkpoint_that_leaves_doubt_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        new_encoder(small, weights=saved(content))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_file_that_holds_no_weights_is_named_for_what_it_is(saved, tmp_path):
    torch.jit.trace(small().eval(), torch.ones(1, 3, 8, 8)).save(tmp_path / "script")
    for content, message in (
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:abc\n", "is a Git LFS pointer"),
        (saved(STATE).read_bytes()[:-100], "is cut short"),
        (save(STATE)[:-100], "may be cut short"),
        ((tmp_path / "script").read_bytes(), "is TorchScript"),
        (b"", "is empty"),
    ):
        (tmp_path / "weights").write_bytes(content)
        with pytest.raises(InputError, match=message):
            new_encoder(small, weights=tmp_path / "weights")


@pytest.mark.parametrize(
    ("content", "logged"),
    [
        (CHECKPOINTS["a training loop"], "and not 'model_ema'"),
        (CHECKPOINTS["Lightning"], "left out loss.weight"),
        ({n.replace("fc.", "fc.0."): t for n, t in STATE.items()}, "fc for its one linear layer"),
    ],
)
def test_what_is_passed_over_is_logged(saved, caplog, content, logged):
    caplog.set_level("INFO", "monitor")
    new_encoder(small, weights=saved(content))
    assert logged in caplog.text


class WritesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return shutil.copy, (__file__, self.path)


def test_code_in_a_checkpoint_is_not_run(saved, tmp_path):
    file = saved({"state_dict": STATE, "callback": WritesAFile(tmp_path / "ran")})
    assert new_encoder(small, weights=file).class_count == 5
    assert not (tmp_path / "ran").exists()
    torch.load(file, weights_only=False)
    assert (tmp_path / "ran").exists()


def with_sigmoid():
    return small(3, nn.Sigmoid())


def one_probability():
    return small(1, nn.Sigmoid(), nn.Flatten(0))


def test_each_label_of_a_multi_label_model_has_its_own_probability():
    declared = new_encoder(small, multi_label=True)
    detected = new_encoder(with_sigmoid)
    expected = declared.model.module(model_inputs(declared)).sigmoid()
    for encoder in (declared, detected):
        assert encoder.spec.multi_label
        assert np.allclose(probabilities(encoder), expected)
    with pytest.raises(InputError, match="ends in a softmax"):
        new_encoder(with_softmax, multi_label=True)


def test_one_probability_is_two_classes():
    encoder = new_encoder(one_probability)
    positive = encoder.model.module(model_inputs(encoder)).numpy()
    assert np.allclose(probabilities(encoder), np.stack([1 - positive, positive], axis=1))


def test_weights_for_greyscale_get_one_channel(saved, caplog):
    model = timm.create_model("resnet10t", in_chans=1, num_classes=2).eval()
    encoder = new_encoder("timm:resnet10t", weights=saved(model.state_dict()))
    assert model_inputs(encoder).shape[1] == 1
    preprocessing = encoder.spec.preprocessing
    assert f"assuming --mean {preprocessing.mean[0]} --std {preprocessing.std[0]}" in caplog.text
    assert np.allclose(
        probabilities(encoder), model(model_inputs(encoder)).softmax(1).detach(), atol=1e-5
    )


LABELS = {"id2label": {0: "car", 1: "truck"}}


def vit():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.ViTConfig(
        image_size=32, num_hidden_layers=1, initializer_range=0.3, **sizes, **LABELS
    )
    return transformers.ViTForImageClassification(config), transformers.ViTImageProcessor(size=32)


def resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], **LABELS)
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    return transformers.ResNetForImageClassification(config), processor


@pytest.fixture
def publish(tmp_path):
    def publish(*parts):
        for part in parts:
            part.save_pretrained(tmp_path / "hf")
        return f"hf:{tmp_path / 'hf'}"

    return publish


@pytest.mark.parametrize(("build", "kernels"), [(vit, 0), (resnet, 8)])
def test_a_hugging_face_classifier_agrees_with_its_own_pipeline(publish, build, kernels):
    model, processor = build()
    encoder = new_encoder(publish(model, processor), size=None)
    library_inputs = processor(IMAGES, return_tensors="pt").pixel_values
    assert (model_inputs(encoder) - library_inputs).abs().max() < 0.04  # two levels of 255
    expected = model.eval()(model_inputs(encoder)).logits.softmax(dim=1).detach()
    assert np.allclose(probabilities(encoder), expected, atol=1e-5)
    assert (encoder.model.classes, encoder.kernel_count) == (["car", "truck"], kernels)


def test_a_hugging_face_configuration_can_declare_independent_labels(publish):
    model, _ = resnet()
    model.config.problem_type = "multi_label_classification"
    assert new_encoder(publish(model)).spec.multi_label


def test_a_hugging_face_backbone_gets_no_random_head(publish):
    assert new_encoder(publish(vit()[0].vit)).class_count == 0


def test_hugging_faces_class_names_are_distinct_and_never_stand_ins():
    def classes(**labels):
        return class_names(transformers.ViTConfig(**labels))

    assert classes(id2label=dict(enumerate("aba"))) == ["a (0)", "b", "a (2)"]
    assert classes(num_labels=3) is None
