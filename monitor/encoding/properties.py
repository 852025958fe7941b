"""Image properties: what a photographer would say about a picture, as numbers."""

import math

import numpy as np
from PIL import Image

# Larger images are reduced first: it bounds the cost, and no classifier sees finer detail.
LONGEST_SIDE = 448
LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
ONE_LEVEL = 1 / 255


def measure(image: Image.Image) -> list[float]:
    """Measure an RGB image, in the order of `monitor.observation.PROPERTIES`.

    All but brightness are ratios, so that a darker picture changes brightness alone.
    """
    small = image.reduce(math.ceil(max(image.size) / LONGEST_SIDE))
    red, green, blue = planes = np.stack([np.asarray(b) for b in small.split()]) / np.float32(255)
    luma = np.einsum("c,chw->hw", LUMA, planes)
    level = float(luma.mean()) + ONE_LEVEL
    sharpness, noise = _detail(luma)
    top = planes.max(axis=0)
    r, g, b = (float(plane.mean()) + ONE_LEVEL for plane in (red, green, blue))
    measured = [
        # Weighted to the highlights, which tell a dark exposure from a dark subject.
        float(np.square(np.square(luma)).mean()) ** 0.25,
        float(luma.std()) / level,
        sharpness,
        noise / level,
        float((top - planes.min(axis=0)).mean() / (top.mean() + ONE_LEVEL)),
        math.log(r / b),
        math.log(g / math.sqrt(r * b)),
        math.sqrt(image.width * image.height),
        image.width / image.height,
    ]
    # Rounded, so that a property that is constant does not vary in its last digits.
    return [round(value, 5) for value in measured]


def _detail(luma: np.ndarray) -> tuple[float, float]:
    """Return sharpness (curvature over slope of the edges) and the noise's deviation."""
    if min(luma.shape) < 3:
        return 0.0, 0.0
    across = np.diff(luma, 2, axis=1)
    # A second difference along both axes cancels edges and multiplies white noise by 6.
    # The median ignores what is left of the edges; 0.6745 turns it into a deviation.
    noise = float(np.median(np.abs(np.diff(across, 2, axis=0)))) / (6 * 0.6745)
    # White noise adds 6 variances to a squared second difference and 2 to a first, per axis.
    curvature = (
        np.square(across).mean() + np.square(np.diff(luma, 2, axis=0)).mean() - 12 * noise**2
    )
    slope = sum(np.square(np.diff(luma, axis=axis)).mean() for axis in (0, 1)) - 4 * noise**2
    return math.sqrt(max(curvature, 0) / (max(slope, 0) + 1e-9)), noise
