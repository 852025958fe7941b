"""`torchvision:NAME`: a classifier of the torchvision library."""

from typing import Any

from torch import nn

from monitor.encoding.formats.base import StateDictFormat
from monitor.encoding.formats.torchvision_features import build_without_classes, has_no_classes
from monitor.encoding.state_dict import State

# torchvision builds these differently when it loads their published weights.
WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")


class TorchvisionFormat(StateDictFormat):
    """Builds a model by its name. Without `--weights`, the default ones are downloaded."""

    usage = "torchvision:NAME"
    prefix = "torchvision:"

    def build(self, architecture: str, state: State | None) -> tuple[nn.Module, dict[str, Any]]:
        from torchvision import models

        if has_no_classes(architecture):
            return build_without_classes(architecture, state)
        published = models.get_model_weights(architecture).DEFAULT
        if state is None:
            module = models.get_model(architecture, weights=published)
        elif architecture in WITH_AUXILIARY_HEADS:
            module = models.get_model(
                architecture,
                weights=None,
                transform_input=True,
                aux_logits=any(key.lower().startswith("aux") for key in state),
                init_weights=False,
            )
        else:
            module = models.get_model(architecture, weights=None)

        transform = published.transforms()
        preprocessing = {
            "size": (transform.crop_size[0], transform.crop_size[-1]),
            "resize": transform.resize_size[0],
            "interpolation": transform.interpolation.value,
            "mean": transform.mean,
            "std": transform.std,
        }
        return module, preprocessing


FORMAT = TorchvisionFormat()
