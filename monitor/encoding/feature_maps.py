"""Reads a feature map from inside the model, for the incident page's heat maps."""

import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import nn

from monitor.data.encoder_spec import Preprocessing
from monitor.encoding.base import Box, FeatureMap
from monitor.encoding.network import FEATURE_MAP_DIMENSIONS, Network
from monitor.encoding.preprocess import kept_box, to_pixels, upload
from monitor.encoding.taps import Call, first_tensor, trace

# The last feature map has so few cells, and each sees so much of the image, that it blurs any
# place. The coarsest map with this many cells along its shorter side is read.
MIN_CELLS = 10
BATCH_SIZE = 8


class _Layer(NamedTuple):
    """A module whose output is a grid of cells over the image."""

    name: str
    n_cells: int  # along the shorter side
    has_channels_last: bool


class FeatureMapper:
    """Turns images into feature maps.

    Parameters
    ----------
    network
        A replica that nothing else calls, so that no worker of the encoder waits for it.
    device
        Where the network is.

    Raises
    ------
    LookupError
        If no layer's output is a grid over the image.

    Notes
    -----
    Any thread may call it. The calls take turns, and each computes on one thread.
    """

    def __init__(self, network: Network, device: torch.device) -> None:
        self._network = network
        self._device = device
        self._lock = threading.Lock()
        preprocessing = network.preprocessing
        black = np.zeros((1, *preprocessing.size, preprocessing.channels), np.uint8)
        batch = network.batch(upload(black, device))
        self._layer = _choose_layer(trace(network.module, batch), batch.shape)

    def __call__(self, images: Sequence[Image.Image]) -> list[FeatureMap]:
        inputs = [_model_input(image, self._network.preprocessing) for image in images]
        batch_sizes = self._network.batch_sizes
        batch_size = int(min(max(BATCH_SIZE, batch_sizes.least), batch_sizes.most))
        grids: list[np.ndarray] = []
        with self._lock:
            # torch sets a thread's count at its first call, which would override the next line.
            torch.get_num_threads()
            torch.set_num_threads(1)
            for start in range(0, len(inputs), batch_size):
                pixels = np.stack([pixels for pixels, _ in inputs[start : start + batch_size]])
                grids.extend(self._grids(pixels))
        return [FeatureMap(cells, box) for cells, (_, box) in zip(grids, inputs, strict=True)]

    def _grids(self, pixels: np.ndarray) -> np.ndarray:
        """The layer's output, as images × rows × columns × channels."""
        outputs = []

        def keep(module: nn.Module, inputs: Any, output: Any) -> None:
            tensor = first_tensor(output)
            assert tensor is not None
            # It is copied because a later operation may work in place.
            outputs.append(tensor.to("cpu", torch.float32, copy=True))

        with self._network.module.get_submodule(self._layer.name).register_forward_hook(keep):
            self._network(upload(pixels, self._device))
        # The batch may have been padded.
        grids = outputs[0][: len(pixels)].numpy()
        return grids if self._layer.has_channels_last else grids.transpose(0, 2, 3, 1)


def _model_input(image: Image.Image, preprocessing: Preprocessing) -> tuple[np.ndarray, Box]:
    """The pixels that the model reads, and their box in fractions of the image's sides."""
    # A library's transform does not tell which part it keeps.
    preprocessing = preprocessing.without_transform()
    # An image of the input's size may be a tensor that was cropped before it was sent.
    is_whole = not preprocessing.resize or (image.height, image.width) == preprocessing.size
    if is_whole:
        return to_pixels(image, preprocessing.model_copy(update={"resize": 0})), (0, 0, 1, 1)
    left, top, right, bottom = kept_box(image, preprocessing)
    box = (left / image.width, top / image.height, right / image.width, bottom / image.height)
    return to_pixels(image, preprocessing), box


def _choose_layer(calls: list[Call], batch_shape: torch.Size) -> _Layer:
    n_calls = Counter(call.name for call in calls)
    single_calls = [call for call in calls if n_calls[call.name] == 1]
    layers = [layer for call in single_calls if (layer := _as_layer(call, batch_shape))]
    if not layers:
        raise LookupError("no layer's output is a grid over the image")
    sizes = [layer.n_cells for layer in layers]
    n_cells = min((size for size in sizes if size >= MIN_CELLS), default=max(sizes))
    # The last of the outermost modules ends a stage. Those nested in the next stage do not.
    last_first = [layer for layer in reversed(layers) if layer.n_cells == n_cells]
    return min(last_first, key=lambda layer: layer.name.count("."))


def _as_layer(call: Call, batch_shape: torch.Size) -> _Layer | None:
    """The call's module, if two axes of its output have the proportions of the image."""
    shape = call.output_shape
    n_images, _, height, width = batch_shape
    if shape is None or len(shape) != FEATURE_MAP_DIMENSIONS or shape[0] != n_images:
        return None
    for has_channels_last, (rows, columns) in ((False, shape[2:]), (True, shape[1:3])):
        # Strides round each side by up to one cell.
        has_proportions = abs(rows * width - columns * height) < height + width
        if has_proportions and min(rows, columns) > 1:
            return _Layer(call.name, min(rows, columns), has_channels_last)
    return None
