"""Everything that decides which observation an image gives. Stored with what it produced."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from connectors.errors import InputError

Interpolation = Literal["nearest", "bilinear", "bicubic", "lanczos"]


class Preprocessing(BaseModel):
    """Scale the shorter side to `resize` and crop the centre, or with 0 stretch to `size`."""

    model_config = ConfigDict(frozen=True)

    size: tuple[int, int]  # height, width
    resize: int
    interpolation: Interpolation
    mean: tuple[float, ...]  # one value means greyscale
    std: tuple[float, ...]

    def __str__(self) -> str:
        cut = f"resize to {self.resize}, crop" if self.resize else "stretch to"
        mean, std = (",".join(f"{value:g}" for value in part) for part in (self.mean, self.std))
        return f"{cut} {self.size[0]}×{self.size[1]}, {self.interpolation}, mean {mean}, std {std}"


class Taps(BaseModel):
    """The modules that are read during the forward pass."""

    model_config = ConfigDict(frozen=True)

    layer: str | None  # its output gives the kernel norms
    head: str | None  # its input is the embedding; if None, the layer's pooled output is


class EncoderSpec(BaseModel):
    model_config = ConfigDict(frozen=True)

    model: str
    weights_digest: str
    preprocessing: Preprocessing
    taps: Taps
    engine: Literal["eager-fp32"] = "eager-fp32"
    # If so, each probability is one label's sigmoid, and a row does not sum to one.
    multi_label: bool = False
    # Whether any image was scaled or cropped here, after its properties were measured.
    resized: bool = True

    def require_same(self, other: "EncoderSpec", ours: str, theirs: str) -> None:
        """Refuse observations from another encoder, which would itself look like drift."""
        for words, field in (
            ("weights", "weights_digest"),
            ("preprocessing", "preprocessing"),
            ("layer", "taps"),
            ("engine", "engine"),
            ("--multi-label", "multi_label"),
        ):
            if getattr(self, field) != getattr(other, field):
                raise InputError(
                    f"{theirs} and {ours} differ in {words} ({getattr(other, field)} against "
                    f"{getattr(self, field)}); encode the images again with the same model"
                )
