"""Image files to the pixels that a viewer would show."""

import hashlib
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from eyescribe_data.dicom import dicom_levels, is_dicom, stretched
from eyescribe_data.errors import InputError

FORMATS = ("JPEG", "PNG", "TIFF", "BMP")
MAX_BYTES = 128 * 2**20
MAX_PIXELS = 80_000_000
MAX_IMAGES = 32
"""Of one record."""


def open_image(path: Path) -> tuple[bytes, Image.Image]:
    """The bytes to store, and their pixels. DICOM becomes PNG, as its tags name the patient."""
    name = f"image {path.name}"
    try:
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise _too_heavy(name)
        with path.open("rb") as file:
            content = file.read(size)
    except OSError as error:
        raise InputError(f"cannot read image {path}: {error.strerror}. Check the path.") from None
    image = decode(content, name)
    return encode(image) if is_dicom(content) else content, image


def read_image(path: Path) -> bytes:
    return open_image(path)[0]


def decode(content: bytes, name: str = "the image") -> Image.Image:
    """Upright 8-bit RGB, with transparency shown as black."""
    if len(content) > MAX_BYTES:
        raise _too_heavy(name)

    def check(pixels: int, frames: int) -> None:
        if pixels > MAX_PIXELS:
            raise _too_large(name)
        if frames > 1:
            raise InputError(f"{name} has {frames} frames. Export those to use as single images.")

    if is_dicom(content):
        return Image.fromarray(dicom_levels(content, name, check)).convert("RGB")
    try:
        with warnings.catch_warnings(action="ignore"):
            opened = Image.open(io.BytesIO(content), formats=FORMATS)
            check(opened.width * opened.height, _pages(opened))
            return _as_rgb(ImageOps.exif_transpose(opened))
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except Exception:  # Pillow has no narrower type for a malformed file
        raise InputError(
            f"{name} is damaged or is not a JPEG, PNG, TIFF, BMP or DICOM file. Export it again."
        ) from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        image = Image.fromarray((255 * stretched(np.asarray(image))).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image.convert("RGB")


def _pages(image: Image.Image) -> int:
    """A TIFF's smaller pages are previews of its first, and do not count."""
    if image.format != "TIFF":
        return 1
    sizes = [page.size for page in ImageSequence.Iterator(image)]
    image.seek(0)
    return sizes.count(sizes[0])


def _too_heavy(name: str) -> InputError:
    return InputError(f"{name} is larger than {MAX_BYTES >> 20} MiB. Reduce it.")


def _too_large(name: str) -> InputError:
    return InputError(f"{name} has more than {MAX_PIXELS:,} pixels. Reduce it.")


def encode(image: Image.Image, kind: str = "PNG") -> bytes:
    """The pixels alone, without the tags of the file that they came from."""
    bare = image.copy()
    bare.info = {}
    file = io.BytesIO()
    bare.save(file, kind)
    return file.getvalue()


def preview(content: bytes, most_pixels: int) -> bytes:
    """A JPEG for a browser, with no side longer than `most_pixels`."""
    image = decode(content)
    image.thumbnail((most_pixels, most_pixels))
    return encode(image, "JPEG")


def pixel_digest(image: Image.Image) -> bytes:
    """Equal for two files that show the same picture, whatever their formats and tags."""
    return hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()


def decoded(images: Sequence[bytes], most_pixels: float = math.inf) -> Iterator[Image.Image]:
    """A record's images, one at a time. `most_pixels` is for all together."""
    if not 1 <= len(images) <= MAX_IMAGES:
        raise InputError(f"A record needs 1 to {MAX_IMAGES} images, not {len(images)}.")
    pixels = 0
    for number, content in enumerate(images, 1):
        image = decode(content, f"image {number}")
        if (pixels := pixels + image.width * image.height) > most_pixels:
            raise InputError(f"The images have more than {most_pixels:,} pixels. Send fewer.")
        yield image


def to_pixels(images: Sequence[bytes], size: int, most_pixels: float = math.inf) -> np.ndarray:
    """A record's images as uint8 (image, size, size, RGB).

    They are only resized: a crop could lose a lesion, and a flip swaps nasal and temporal.
    """
    resized = (
        image.resize((size, size), Image.Resampling.BILINEAR)
        for image in decoded(images, most_pixels)
    )
    return np.stack([np.asarray(image) for image in resized])
