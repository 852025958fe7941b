import numpy as np
import pytest

from connectors.errors import BadRecordError
from connectors.payloads.images import to_image
from connectors.record import Position, Record, Tensor
from monitor.encoding.encoder import Encoder
from monitor.encoding.preprocess import ASSUMED
from monitor.encoding.spec import Preprocessing
from monitor.encoding.tensors import to_levels
from monitor.settings.inputs import EngineSettings
from tests.encoding.test_encoder import RECORDS, encoder, small, tensors

IMAGENET = Preprocessing(**ASSUMED)
HALVES = IMAGENET.model_copy(update={"mean": (0.5,) * 3, "std": (0.5,) * 3})
NOISE = np.random.default_rng(0).integers(256, size=(20, 20, 3), dtype=np.uint8)
LEVELS = {
    "ordinary": NOISE,
    "dark": NOISE // 32,
    "bright": 255 - NOISE // 4,
    "a page": np.where(NOISE > 10, 255, NOISE),
}


@pytest.mark.parametrize("how", [IMAGENET, HALVES], ids=["ImageNet", "halves"])
@pytest.mark.parametrize("levels", LEVELS.values(), ids=LEVELS)
@pytest.mark.parametrize("precision", [np.float16, np.float32])
def test_the_scale_of_a_tensor_is_found(how, levels, precision):
    scaled = [levels, levels / 255, (levels / 255 - how.mean) / how.std]
    for values, is_preprocessed in zip(scaled, (False, False, True), strict=True):
        found, preprocessed = to_levels(Tensor(values.astype(precision)), how)
        assert np.array_equal(found, levels)
        assert preprocessed == is_preprocessed


def test_a_black_frame_in_json_is_not_taken_for_values_up_to_one():
    assert to_levels(to_image((NOISE % 2).tolist(), "auto"), IMAGENET)[0].max() == 1


def test_the_setting_settles_what_the_values_cannot():
    ones = np.ones((2, 2, 3), np.float32)
    assert [to_levels(Tensor(ones, s), IMAGENET)[0].max() for s in ("0-1", "0-255")] == [255, 1]


@pytest.mark.parametrize("tensor", [Tensor(NOISE * 257.0), Tensor(NOISE, "0-1")])
def test_values_that_fit_no_scale_are_refused(tensor):
    with pytest.raises(BadRecordError, match="do not fit --tensors"):
        to_levels(tensor, IMAGENET)


def test_a_preprocessed_tensor_is_not_cropped_again_nor_measured_against_originals():
    fitted = encoder(small, resize=40)
    originals = fitted.encode(RECORDS).observations
    spec = fitted.spec
    watching = Encoder(
        spec.model, fitted.model, spec.preprocessing, spec.taps, EngineSettings(), pinned=spec
    )
    inputs = tensors(fitted).permute(0, 2, 3, 1).numpy()
    seen = watching.encode([Record(Position("", 0, 0), "", Tensor(x)) for x in inputs]).observations
    assert np.allclose(seen.embeddings, originals.embeddings, atol=1e-3)
    assert np.isnan(seen.properties).all()
