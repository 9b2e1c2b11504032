"""Taking the tags out of a JPEG, PNG or TIFF file, without compressing its pixels again.

Each format lists what it keeps, so a kind of tag that nobody thought of goes too.
"""

import io
import re
import struct
import zlib
from collections.abc import Callable, Iterator

from PIL import Image, TiffImagePlugin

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


def strip_tags(content: bytes, turn_to_picture: Callable[[Image.Image], object]) -> bytes:
    """Only the orientation stays. Of a TIFF, so does only the page that it is turned to."""
    image = Image.open(io.BytesIO(content))
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        turn_to_picture(image)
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
