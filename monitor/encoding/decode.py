"""Encoded bytes to the pixels that a viewer shows."""

import io

from PIL import Image, ImageOps, UnidentifiedImageError

# Pillow hands some other formats to external programs, which a stream must not reach.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF")


class UndecodableError(Exception):
    pass


def decode(data: bytes) -> Image.Image:
    """Return upright 8-bit RGB, with transparency on white."""
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(data), formats=FORMATS))
        if image.mode.startswith("I"):
            image = image.convert("I").point(lambda value: value / 257 + 0.5).convert("L")
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB")
    except UnidentifiedImageError:
        raise UndecodableError(f"its {len(data)} bytes are not an image") from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files.
        raise UndecodableError(f"the image is damaged: {error}") from None
