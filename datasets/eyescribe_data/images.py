"""Image files: the pixels that a viewer would show, and the same file without its tags.

Each format lists the tags that it keeps, so a kind that nobody thought of goes too.
"""

import hashlib
import io
import math
import os
import re
import struct
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, ImageSequence, TiffImagePlugin

from eyescribe_data.dicom import dicom_frames, dicom_levels, is_dicom, stretched
from eyescribe_data.errors import InputError

FORMATS = ("JPEG", "PNG", "TIFF", "BMP")
MAX_BYTES = 512 * 2**20
MAX_PIXELS = 80_000_000
MAX_IMAGES = 1024
"""The most that one record may have. Each slice of a volume, or frame of a loop, is one."""
SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".dcm", ".dicom")
MAX_PAGES = 2 * MAX_IMAGES + 2
_SUBFILE_TYPE, _BITS, _PHOTOMETRIC, _PLANAR = 254, 258, 262, 284

AnyImage = bytes | str | os.PathLike[str] | Image.Image | np.ndarray

ORIENTATION = 0x112

_JFIF, _EXIF, _ADOBE, _SCAN, _END = 0xE0, 0xE1, 0xEE, 0xDA, 0xD9
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_PNG_CHUNKS = {b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"gAMA", b"cHRM", b"sRGB", b"pHYs"}
# Sizes, depth, compression, colour model, orientation, layout, palette and JPEG tables.
_TIFF_SHORTS = {258, 259, 262, 266, 274, 277, 284, 317, 320, 338, 339, 530}
_TIFF_LONGS = {256, 257, 278, 292, 293, 322, 323}
_TIFF_PIECES = ((273, 279), (324, 325))
"""The offsets and the lengths of strips, and of tiles."""
_JPEG_TABLES = 347
_UNDEFINED, _SHORT, _LONG = 7, 3, 4


def open_image(path: Path) -> tuple[bytes, Image.Image]:
    """The bytes to store, which have no tag that could name the patient, and their pixels."""
    image = decode(content := _read(path), f"image {path.name}")
    return without_tags(content, image), image


def open_frames(path: Path) -> Iterator[tuple[bytes, Image.Image]]:
    """The same for each frame of a file that may be a volume or a loop."""
    content, name = _read(path), f"image {path.name}"
    if image := _only_frame(content, name):
        yield without_tags(content, image), image
    else:
        yield from ((encode(frame), frame) for frame in _several_frames(content, name))


def _read(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise _too_heavy(f"image {path.name}")
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"cannot read image {path}: {error.strerror}. Check the path.") from None


def frames_in(content: bytes, name: str = "the image") -> Iterator[Image.Image]:
    """A file's one picture, or each slice of its volume or frame of its loop."""
    image = _only_frame(content, name)
    return iter([image]) if image else _several_frames(content, name)


def _only_frame(content: bytes, name: str) -> Image.Image | None:
    """None if it has several."""
    try:
        return decode(content, name)
    except InputError as error:
        if error.code != "frames":
            raise
        if int(error.items[0]) > MAX_IMAGES:
            raise too_many_frames(name) from None
        return None


def too_many_frames(name: str) -> InputError:
    return InputError(
        f"{name} has over {MAX_IMAGES:,} frames. Export fewer.", "frames", [MAX_IMAGES]
    )


def _several_frames(content: bytes, name: str) -> Iterator[Image.Image]:
    if is_dicom(content):
        yield from (Image.fromarray(one).convert("RGB") for one in dicom_frames(content, name))
        return
    with _reading(name):
        opened = Image.open(io.BytesIO(content), formats=FORMATS)
        pages = sorted(_pages(opened))
    for page in pages:
        with _reading(name):
            opened.seek(page)
            frame = _as_rgb(ImageOps.exif_transpose(_at_its_depth(opened, content)))
        yield frame


def without_tags(content: bytes, shown: Image.Image | None = None) -> bytes:
    """The same compressed pixels in a bare file. DICOM, or a file that this would alter, is PNG."""
    with suppress(InputError, LookupError, ValueError, TypeError, struct.error):
        if not is_dicom(content):
            if (bare := _stripped(content)) == content:
                return content
            if decode(bare).tobytes() == (shown := shown or decode(content)).tobytes():
                return bare
    return encode(shown or decode(content))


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
    """The bytes of `open_image`. A volume or a loop stays the file that it is."""
    image = _only_frame(content := _read(path), f"image {path.name}")
    return without_tags(content, image) if image else content


def decode(content: bytes, name: str = "the image") -> Image.Image:
    """Upright 8-bit RGB, with transparency shown as black."""
    if len(content) > MAX_BYTES:
        raise _too_heavy(name)

    def check(pixels: int, frames: int) -> None:
        if pixels > MAX_PIXELS:
            raise _too_large(name)
        if frames > 1:
            remedy = "Export those to use as single images."
            raise InputError(f"{name} has {frames} frames. {remedy}", "frames", [frames])

    if is_dicom(content):
        return Image.fromarray(dicom_levels(content, name, check)).convert("RGB")
    with _reading(name):
        opened = Image.open(io.BytesIO(content), formats=FORMATS)
        frames = len(_pages(opened))
        check(opened.width * opened.height, frames)
        return _as_rgb(ImageOps.exif_transpose(_at_its_depth(opened, content)))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Turns whatever Pillow raises into a message."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except Exception:  # Pillow has no narrower type for a malformed file
        raise InputError(
            f"{name} is damaged or is not a JPEG, PNG, TIFF, BMP or DICOM file. Export it again.",
            "damaged",
        ) from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        image = Image.fromarray((255 * stretched(np.asarray(image))).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image.convert("RGB")


def _pages(image: Image.Image) -> Sequence[int]:
    """Turns a TIFF to its largest page, and lists the pictures that are not previews of that."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return range(getattr(image, "n_frames", 1) if image.format == "PNG" else 1)
    pages = islice(ImageSequence.Iterator(image), MAX_PAGES)
    found = [(page.size, image.tag_v2.get(_SUBFILE_TYPE, 0) & 1) for page in pages]
    areas = [width * height for (width, height), _ in found]
    image.seek(main := areas.index(max(areas)))
    others = (n for n, (_, marked) in enumerate(found) if n != main and not marked)
    return [main, *(n for n in others if areas[n] > areas[main] / 4)]


def _at_its_depth(image: Image.Image, content: bytes) -> Image.Image:
    """Pillow reads only the upper 8 of 16 bits of colour, and inverts no deep WhiteIsZero TIFF."""
    tags = getattr(image, "tag_v2", {})
    if image.mode.startswith(("I", "F")) and tags.get(_PHOTOMETRIC) == 0:
        grey = 1 - stretched(np.asarray(image))  # Pillow turns a TIFF upright as it loads it
        return Image.fromarray((255 * grey).round().astype(np.uint8))
    bits = content[24] if image.format == "PNG" else max(tags.get(_BITS, [8]))
    if bits != 16 or image.mode not in ("RGB", "RGBA"):
        return image
    import imagecodecs

    if image.format == "PNG":
        values = imagecodecs.png_decode(content)
    else:
        values = imagecodecs.tiff_decode(content, index=image.tell())
        values = np.moveaxis(values, 0, -1) if tags.get(_PLANAR) == 2 else values
    colours = values[..., :3] if values.shape[-1] > 2 else values[..., :1].repeat(3, axis=-1)
    # Cameras give 10, 12 or 14 bits, and exporters often leave them unscaled.
    depth = next(depth for depth in (8, 10, 12, 14, 16) if colours.max() < 2**depth)
    if depth == 16:
        return image
    scaled = Image.fromarray((colours >> depth - 8).astype(np.uint8))
    scaled.getexif().update(image.getexif())
    return scaled


def _too_heavy(name: str) -> InputError:
    return InputError(f"{name} is larger than {MAX_BYTES >> 20} MiB. Reduce it.", "too_large")


def _too_large(name: str) -> InputError:
    return InputError(f"{name} has more than {MAX_PIXELS:,} pixels. Reduce it.", "too_large")


def encode(image: Image.Image, kind: str = "PNG") -> bytes:
    """The pixels alone, without the tags of the file that they came from."""
    bare = image.copy()
    bare.info = {}
    file = io.BytesIO()
    bare.save(file, kind)
    return file.getvalue()


def preview(image: bytes | Image.Image, most_pixels: int) -> bytes:
    """A JPEG for a browser, with no side longer than `most_pixels`."""
    image = next(frames_in(image)) if isinstance(image, bytes) else image
    image.thumbnail((most_pixels, most_pixels))
    return encode(image, "JPEG")


def pixel_digest(image: Image.Image) -> bytes:
    """Equal for two files that show the same picture, whatever their formats and tags."""
    return hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()


def picture_of(image: bytes | Image.Image) -> str:
    """A short form of that digest. A file that shows nothing is known by its bytes."""
    with suppress(InputError):
        image = decode(image) if isinstance(image, bytes) else image
    digest = hashlib.sha256(image).digest() if isinstance(image, bytes) else pixel_digest(image)
    return digest.hex()[:16]


def decoded(images: Sequence[bytes], most_pixels: float = math.inf) -> Iterator[Image.Image]:
    """A record's images, one at a time and frame by frame. `most_pixels` is for all together."""
    if not 1 <= len(images) <= MAX_IMAGES:
        raise InputError(f"A record needs 1 to {MAX_IMAGES} images, not {len(images)}.")
    frames = (
        one for n, content in enumerate(images, 1) for one in frames_in(content, f"image {n}")
    )
    pixels = 0
    for number, image in enumerate(frames, 1):
        if number > MAX_IMAGES:
            raise too_many_frames("The record")
        if (pixels := pixels + image.width * image.height) > most_pixels:
            raise InputError(
                f"The images have more than {most_pixels:,} pixels. Send fewer.", "too_large"
            )
        yield image


def _stripped(content: bytes) -> bytes:
    """Only the orientation stays. Of a TIFF, so does only the main page."""
    image = Image.open(io.BytesIO(content))
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        _pages(image)
        return _tiff(content, image.tag_v2)
    if image.format == "PNG":
        return b"".join(_png(content, _orientation(image) if b"eXIf" in content else b""))
    if image.format in ("JPEG", "MPO"):
        return b"".join(_jpeg(content, _orientation(image)))
    return content


def _orientation(image: Image.Image) -> bytes:
    """An EXIF block with that alone. It is empty for an upright image."""
    if (turn := image.getexif().get(ORIENTATION)) not in range(2, 9):
        return b""
    exif = Image.Exif()
    exif[ORIENTATION] = turn
    return exif.tobytes()


def _jpeg(content: bytes, exif: bytes) -> Iterator[bytes]:
    def segment(marker: int, body: bytes) -> bytes:
        return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body

    yield content[:2]
    place = 2
    # What follows the end marker goes too: a camera puts previews there, with tags of their own.
    while (found := _MARKER.search(content, place)) and (marker := found[0][1]) != _END:
        place = found.end() + int.from_bytes(content[found.end() : found.end() + 2])
        body = content[found.end() + 2 : place]
        if marker == _JFIF and body.startswith(b"JFIF\0"):
            yield segment(marker, body[:12] + b"\0\0")  # without its thumbnail
        elif marker == _ADOBE and body.startswith(b"Adobe"):
            yield segment(marker, body[:12])  # it says how the colours are stored
        elif marker < _JFIF:
            if exif:
                yield segment(_EXIF, exif)
                exif = b""
            yield segment(marker, body)
        if marker == _SCAN:
            following = _MARKER.search(content, place)
            yield content[place : following.start() if following else None]
    yield b"\xff\xd9"


def _png(content: bytes, exif: bytes) -> Iterator[bytes]:
    yield content[:8]
    place, kind = 8, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", content, place)
        if kind in _PNG_CHUNKS:
            yield content[place : place + length + 12]
        if kind == b"IHDR" and exif:
            chunk = b"eXIf" + exif.removeprefix(b"Exif\0\0")
            yield struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        place += length + 12


def _tiff(content: bytes, tags: TiffImagePlugin.ImageFileDirectory_v2) -> bytes:
    """A new file round the same strips or tiles."""
    order, body = "<" if content.startswith(b"II") else ">", bytearray(8)

    def appended(piece: bytes) -> int:
        body.extend(bytes(len(body) % 2) + piece)
        if len(body) > 2 * len(content):
            raise ValueError("its strips overlap")
        return len(body) - len(piece)

    def numbers(tag: int) -> list[int]:
        return list(value) if isinstance(value := tags[tag], tuple | bytes) else [value]

    kept = {tag: (_SHORT, numbers(tag)) for tag in _TIFF_SHORTS & tags.keys()}
    kept |= {tag: (_LONG, numbers(tag)) for tag in _TIFF_LONGS & tags.keys()}
    kept |= {_JPEG_TABLES: (_UNDEFINED, numbers(_JPEG_TABLES))} if _JPEG_TABLES in tags else {}
    for offsets, lengths in _TIFF_PIECES:
        if offsets in tags:
            pieces = zip(numbers(offsets), numbers(lengths), strict=True)
            kept[offsets] = _LONG, [appended(content[at : at + size]) for at, size in pieces]
            kept[lengths] = _LONG, numbers(lengths)
    directory = struct.pack(f"{order}H", len(kept))
    for tag, (kind, values) in sorted(kept.items()):
        code = {_SHORT: "H", _LONG: "I", _UNDEFINED: "B"}[kind]
        packed = struct.pack(f"{order}{len(values)}{code}", *values)
        packed = struct.pack(f"{order}I", appended(packed)) if len(packed) > 4 else packed
        directory += struct.pack(f"{order}HHI4s", tag, kind, len(values), packed)
    start = appended(directory + bytes(4))
    body[:8] = content[:2] + struct.pack(f"{order}HI", 42, start)
    return bytes(body)
