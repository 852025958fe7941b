"""`hf:NAME`: a model for images of the transformers library, which is an optional extra.

Every call passes `trust_remote_code=False`, so code that comes with a model is never run, nor asked
about on the terminal.
"""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from connectors.errors import InputError
from monitor.encoding.formats.base import ModelFormat, building, frozen_model
from monitor.encoding.formats.huggingface_features import is_classifier, load_without_classes
from monitor.encoding.model import Model
from monitor.encoding.state_dict import State, read_weights
from monitor.encoding.weights import write_weights

PREFIX = "hf:"
CONFIG_FILE = "config.json"
# From this size on, ConvNeXt's processor, which ResNets share, stretches and does not crop.
STRETCHED_FROM = 384


class HuggingFaceFormat(ModelFormat):
    """Loads a model from the hub or a folder. A baseline keeps its weights and configuration."""

    usage = "hf:NAME"
    pinned_file = "weights.safetensors"

    def matches(self, name: str) -> bool:
        return name.startswith(PREFIX) and name != PREFIX

    def load(self, name: str, weights: Path | None) -> Model:
        location = name.removeprefix(PREFIX)
        state = read_weights(weights) if weights else None
        with building(name):
            module = _classifier(location, config_location=location, state=state)
            preprocessing = _preprocessing(location)
        return _model(module, preprocessing)

    def pin(self, name: str, model: Model, folder: Path) -> None:
        module: Any = model.module
        write_weights(module.state_dict(), folder / self.pinned_file)
        module.config.to_json_file(folder / CONFIG_FILE)

    def load_pinned(self, name: str, folder: Path, weights: Path | None = None) -> Model:
        location = name.removeprefix(PREFIX)
        state = read_weights(weights or folder / self.pinned_file)
        with building(name):
            module = _classifier(location, config_location=folder / CONFIG_FILE, state=state)
        return _model(module, preprocessing={})

    def weights_origin(self, name: str) -> str | None:
        saved = Path(name.removeprefix(PREFIX), "model.safetensors")
        return str(saved.absolute()) if saved.is_file() else None

    def absolute_name(self, name: str) -> str:
        folder = Path(name.removeprefix(PREFIX))
        return f"{PREFIX}{folder.absolute()}" if folder.is_dir() else name


def class_names(config: Any) -> list[str] | None:
    """The names in a model's configuration, made distinct, or None if they are placeholders."""
    names = [name for _, name in sorted(config.id2label.items())]
    if len(names) < 2 or names[0] == "LABEL_0":
        return None
    # ImageNet has two classes named "crane".
    return [f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names)]


def _model(module: Any, preprocessing: dict[str, Any]) -> Model:
    return replace(
        frozen_model(module, preprocessing),
        classes=class_names(module.config),
        multi_label=module.config.problem_type == "multi_label_classification",
    )


def _transformers() -> Any:
    try:
        import transformers
    except ImportError:
        raise InputError("hf: models need transformers: pip install 'driftwhy[hf]'") from None
    return transformers


def _classifier(location: str, config_location: str | Path, state: State | None) -> Any:
    """Build the classifier with the weights in `state`, or else with those at `location`."""
    config = _transformers().AutoConfig.from_pretrained(config_location, trust_remote_code=False)
    if not is_classifier(config, state):
        return load_without_classes(_transformers(), location, config, state)
    model_class = _classifier_class(location, config)
    if state:
        _match_class_count(config, state)
        module, report = model_class.from_pretrained(
            None, config=config, state_dict=dict(state), output_loading_info=True
        )
    else:
        module, report = model_class.from_pretrained(
            location, config=config, weights_only=True, output_loading_info=True
        )
    missing = report["missing_keys"]
    if missing:
        raise InputError(
            f"the weights of hf:{location} do not fit its classifier: {len(missing)} missing, "
            f"such as {min(missing)}"
        )
    return module


def _classifier_class(location: str, config: Any) -> Any:
    found = _transformers().MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING.get(type(config), None)
    if not found:
        raise InputError(
            f"hf:{location} is a {config.model_type}, which is not an image classifier"
        )
    if not isinstance(found, tuple):
        return found
    # Some architectures have several classifiers, such as DeiT with and without its teacher.
    for model_class in found:
        if model_class.__name__ in (config.architectures or ()):
            return model_class
    return found[0]


def _match_class_count(config: Any, state: State) -> None:
    """Give the configuration as many classes as the head in the weights has."""
    heads = [tensor for key, tensor in state.items() if "classifier" in key and tensor.ndim == 2]
    if heads and len(heads[-1]) != config.num_labels:
        config.num_labels = len(heads[-1])


def _preprocessing(location: str) -> dict[str, Any]:
    """The fields of `Preprocessing` that the model's image processor declares."""
    processors = _transformers().AutoImageProcessor
    try:
        processor = processors.from_pretrained(location, trust_remote_code=False).to_dict()
    except OSError:  # A fine-tuned model is often saved without its processor.
        return {}
    preprocessing = _geometry(processor) | _normalisation(processor)
    if processor.get("resample") is not None:
        preprocessing["interpolation"] = Image.Resampling(processor["resample"]).name.lower()
    return preprocessing


def _geometry(processor: dict[str, Any]) -> dict[str, Any]:
    size = processor.get("size") or {}
    crop = processor.get("crop_size")
    side = size.get("shortest_edge")
    if crop and processor.get("do_center_crop"):
        return {"size": (crop["height"], crop["width"]), "resize": side or min(size.values())}
    if side:
        crop_share = processor.get("crop_pct")
        if not crop_share:
            # A detector's processor bounds both sides, and keeps the whole image.
            resize = 0 if size.get("longest_edge") else side
        elif side < STRETCHED_FROM:
            resize = math.floor(side / crop_share)
        else:
            resize = 0
        return {"size": (side, side), "resize": resize}
    if "height" in size:
        return {"size": (size["height"], size["width"]), "resize": 0}
    return {}


def _normalisation(processor: dict[str, Any]) -> dict[str, Any]:
    if not processor.get("do_normalize"):
        return {"mean": (0, 0, 0), "std": (1, 1, 1)}
    return {
        "mean": _per_channel(processor["image_mean"]),
        "std": _per_channel(processor["image_std"]),
    }


def _per_channel(values: Any) -> tuple[float, ...]:
    return tuple(values) if isinstance(values, list | tuple) else (values,) * 3


FORMAT = HuggingFaceFormat()
