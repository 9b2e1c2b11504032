"""Image files to the pixels that a viewer would show."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from eyescribe_data.errors import InputError

FORMATS = ("JPEG", "PNG", "TIFF", "BMP")
MAX_BYTES = 128 * 2**20
MAX_PIXELS = 80_000_000
MAX_IMAGES = 32
"""Of one record."""


def read_image(path: Path) -> bytes:
    """A file's bytes, once they are known to decode."""
    try:
        with path.open("rb") as file:
            content = file.read(min(path.stat().st_size, MAX_BYTES + 1))
    except OSError as error:
        raise InputError(f"cannot read image {path}: {error.strerror}. Check the path.") from None
    decode(content, f"image {path.name}")
    return content


def decode(content: bytes, name: str = "the image") -> Image.Image:
    """Upright 8-bit RGB, with transparency shown as black."""
    if len(content) > MAX_BYTES:
        raise InputError(f"{name} is larger than {MAX_BYTES >> 20} MiB. Reduce it.")
    too_large = InputError(f"{name} has more than {MAX_PIXELS:,} pixels. Reduce it.")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            opened = Image.open(io.BytesIO(content), formats=FORMATS)
        if opened.width * opened.height > MAX_PIXELS:
            raise too_large
        image = ImageOps.exif_transpose(opened)
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError):
        raise InputError(
            f"{name} is damaged or is not a JPEG, PNG, TIFF or BMP file. Export it again."
        ) from None
    if image.mode.startswith(("I", "F")):
        # Pillow would clip these at 255. Scanners rarely fill 16 bits, so stretch what is there.
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32))
        levels -= levels.min()
        image = Image.fromarray((levels * 255 / (levels.max() or 1)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image.convert("RGB")


def to_pixels(images: Sequence[bytes], size: int) -> np.ndarray:
    """A record's images as uint8 (image, size, size, RGB).

    They are only resized: a crop could lose a lesion, and a flip swaps nasal and temporal.
    """
    if not 1 <= len(images) <= MAX_IMAGES:
        raise InputError(f"A record needs 1 to {MAX_IMAGES} images, not {len(images)}.")
    decoded = (decode(image, f"image {number}") for number, image in enumerate(images, 1))
    resized = (image.resize((size, size), Image.Resampling.BILINEAR) for image in decoded)
    return np.stack([np.asarray(image) for image in resized])
