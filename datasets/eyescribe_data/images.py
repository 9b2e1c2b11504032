"""Image files to the pixels that a viewer would show. No other DICOM tag leaves this module."""

import hashlib
import io
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from eyescribe_data.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset


FORMATS = ("JPEG", "PNG", "TIFF", "BMP")
MAX_BYTES = 128 * 2**20
MAX_PIXELS = 80_000_000
MAX_IMAGES = 32
"""The most that one record may have."""

AnyImage = bytes | str | os.PathLike[str] | Image.Image | np.ndarray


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


def as_file(image: AnyImage) -> bytes:
    """The content of an image file that shows it. An array is (row, column[, colour])."""
    if isinstance(image, bytes):
        return image
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    if isinstance(image, np.ndarray):
        image = _from_array(image)
    if not isinstance(image, Image.Image):
        raise InputError(
            f"{type(image).__name__} is no image. Give a path, bytes, a Pillow image or an array."
        )
    if image.width * image.height > MAX_PIXELS:
        raise _too_large("the image")
    return encode(_as_rgb(ImageOps.exif_transpose(image)))


def _from_array(array: np.ndarray) -> Image.Image:
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise InputError(
            f"An array of shape {array.shape} is no image. Give (row, column), or (row, column, "
            "colour) in RGB order, and several images as a list."
        )
    if array.dtype.kind == "f" and ((array >= 0) & (array <= 1)).all():
        array = (255 * array).round().astype(np.uint8)
    if array.dtype != np.uint8 and (array.dtype, array.ndim) != (np.uint16, 2):
        raise InputError(
            f"The brightness of this {array.dtype} array is unclear. Give uint8, grey uint16, or "
            "floating-point values from 0 to 1."
        )
    return Image.fromarray(array)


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


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM"


def dicom_levels(content: bytes, name: str, check: Callable[[int, int], None]) -> np.ndarray:
    """uint8 (row, column) or (row, column, RGB). `check` sees the counts of pixels and frames."""
    import pydicom  # here, because it takes a fifth of a second

    with warnings.catch_warnings(action="ignore"):  # they quote the file's tags
        try:
            file = pydicom.dcmread(io.BytesIO(content))
            check(file.Rows * file.Columns, int(file.get("NumberOfFrames") or 1))
            syntax = file.file_meta.TransferSyntaxUID
            if not pydicom.pixels.get_decoder(syntax).is_available:
                raise InputError(
                    f"{name} is compressed as {syntax.name}. Run `pip install python-gdcm`, "
                    "or export it uncompressed."
                )
            return (255 * _brightness(file).clip(0, 1)).round().astype(np.uint8)
        except InputError:
            raise
        except Exception:  # pydicom has no narrower type for a malformed file
            raise InputError(
                f"{name} is damaged, or is a DICOM file without a picture. Export it again."
            ) from None


def _brightness(file: "Dataset") -> np.ndarray:
    """The brightness with which a viewer shows each pixel, from 0 to 1."""
    from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi

    stored, kind = file.pixel_array, file.PhotometricInterpretation  # YBR arrives as RGB
    if kind == "PALETTE COLOR":
        colours = apply_color_lut(stored, file)[..., :3]
        return colours / np.float32(np.iinfo(colours.dtype).max)
    if stored.ndim == 3:
        return stored / np.float32(2**file.BitsStored - 1)

    values = apply_modality_lut(stored, file)
    if file.get("VOILUTSequence"):
        grey = apply_voi(values, file) / (2 ** file.VOILUTSequence[0].LUTDescriptor[2] - 1)
    elif file.get("WindowWidth") and file.get("WindowCenter") is not None:
        centre, width = (float(np.ravel(file[t].value)[0]) for t in ("WindowCenter", "WindowWidth"))
        grey = (values - (centre - 0.5)) / max(width - 1, 1e-6) + 0.5
    elif stored.dtype == np.uint8:
        grey = stored / np.float32(2**file.BitsStored - 1)
    else:
        grey = stretched(values)
    return 1 - grey if kind == "MONOCHROME1" else grey


def stretched(values: np.ndarray) -> np.ndarray:
    """From 0 to 1. Scanners rarely fill 16 bits, so viewers spread out what is there."""
    levels = np.nan_to_num(values.astype(np.float32))
    levels -= levels.min()
    return levels / (levels.max() or 1)
