"""One forward pass: class probabilities, the embedding and the kernel norms."""

from typing import Any, NamedTuple

import numpy as np
import torch

from connectors.errors import InputError
from monitor.encoding.models import Model
from monitor.encoding.preprocess import to_tensor
from monitor.encoding.spec import Preprocessing, Taps
from monitor.encoding.squashing import find_squashing
from monitor.encoding.taps import find_taps, first_tensor


class Outputs(NamedTuple):
    probabilities: np.ndarray
    embeddings: np.ndarray
    kernel_norms: np.ndarray


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name} was asked for, but torch sees no such GPU")
    return device


class Engine:
    """Eager float32 inference.

    `taps` may also name just the layer, or be None to find both. With `multi_label` None, a model
    that ends in a sigmoid is taken to be one.
    """

    def __init__(
        self,
        model: Model,
        how: Preprocessing,
        taps: Taps | str | None,
        device: torch.device,
        multi_label: bool | None,
    ) -> None:
        self._module = model.module.to(device)
        self._batch_sizes = model.batch_sizes
        self._how = how
        self._device = device
        self._tapped: dict[str, torch.Tensor | None] = {}
        noise = np.random.default_rng(0).integers(256, size=(3, *how.size, len(how.mean)))
        pixels = noise.astype(np.uint8) // np.array([1, 2, 8], dtype=np.uint8).reshape(3, 1, 1, 1)
        try:
            if not isinstance(taps, Taps):
                taps = find_taps(self._module, self._batch(pixels[:1]), taps)
            self.taps = taps
            self._attach()
            scores = self._run(pixels[:2])[0]
            beside_another = self._run(pixels[::2])[0]
            self._squashing = find_squashing(lambda: self._run(pixels[:2])[0])
        except (RuntimeError, AssertionError, ValueError, TypeError) as error:
            raise InputError(
                f"the model fails on {len(how.mean)}×{how.size[0]}×{how.size[1]} images; check "
                f"--size and --mean: {str(error).strip().splitlines()[0]}"
            ) from None
        if not torch.isfinite(scores).all():
            raise InputError("the model's outputs are NaN or infinite; check its weights")
        if not torch.allclose(scores[0], beside_another[0], rtol=1e-2, atol=1e-3):
            raise InputError(
                "the model gives one image different outputs from call to call; if it is a .pt2 "
                "file, export it after model.eval()"
            )
        if multi_label is None:
            multi_label = self._squashing == "sigmoid"
        self.multi_label = multi_label and scores.shape[1] > 1
        if self.multi_label and self._squashing == "softmax":
            raise InputError("the model ends in a softmax; leave out --multi-label")

    def __call__(self, pixels: np.ndarray) -> Outputs:
        scores, embeddings, norms = self._run(pixels)
        if self.multi_label or scores.shape[1] == 1:
            scores = scores if self._squashing else scores.sigmoid()
            scores = scores if self.multi_label else torch.cat([1 - scores, scores], dim=1)
        elif self._squashing != "softmax":
            scores = scores.softmax(dim=1)
        return Outputs(*(part.float().cpu().numpy() for part in (scores, embeddings, norms)))

    def _attach(self) -> None:
        def keep(name: str, value: Any) -> None:
            tensor = first_tensor(value)
            # Copied, because a later operation may work in place.
            self._tapped[name] = None if tensor is None else tensor.clone()

        modules = dict(self._module.named_modules())
        if absent := {self.taps.layer, self.taps.head} - {None, *modules}:
            raise InputError(f"the model no longer has the layer {absent.pop()}; fit again")
        if self.taps.layer:
            modules[self.taps.layer].register_forward_hook(lambda _, __, out: keep("layer", out))
        if self.taps.head:
            modules[self.taps.head].register_forward_pre_hook(lambda _, args: keep("head", args))

    def _batch(self, pixels: np.ndarray) -> torch.Tensor:
        """Normalise, and repeat images to fill the least batch that the model accepts."""
        rows = np.arange(max(len(pixels), self._batch_sizes[0])) % len(pixels)
        return to_tensor(pixels[rows], self._how, self._device)

    @torch.inference_mode()
    def _run(self, pixels: np.ndarray) -> list[torch.Tensor]:
        step = int(min(len(pixels), self._batch_sizes[1]))
        parts = []
        for start in range(0, len(pixels), step):
            batch = self._batch(pixels[start : start + step])
            scores = first_tensor(self._module(batch))
            if scores is None or scores.ndim > 2 or scores.shape[:1] != batch.shape[:1]:
                raise InputError("the model must return a tensor with a row of scores per image")
            parts.append([p[:step] for p in (scores.reshape(len(batch), -1), *self._features())])
        return [torch.cat(column)[: len(pixels)] for column in zip(*parts, strict=True)]

    def _features(self) -> tuple[torch.Tensor, torch.Tensor]:
        layer, head = self._tapped.pop("layer", None), self._tapped.pop("head", None)
        embedding = None if head is None else head.flatten(1)
        if layer is not None and layer.ndim == 4:
            if embedding is not None and layer.shape[1] != layer.shape[3] == embedding.shape[1]:
                layer = layer.permute(0, 3, 1, 2)  # channels last, as in Swin
            pooled = layer.mean(dim=(2, 3)) if embedding is None else embedding
            return pooled, layer.abs().sum(dim=(2, 3))
        if embedding is None:
            assert layer is not None
            embedding = layer.mean(dim=1) if layer.ndim == 3 else layer.flatten(1)
        return embedding, embedding[:, :0]  # tokens and vectors have no kernels
