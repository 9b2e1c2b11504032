"""A DICOM file's picture, as the standard says to show it."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, JpegImagePlugin

from eyescribe_data.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset

# Older scanners write no preamble, and begin with an element of group 2 or 8.
_BARE = re.compile(rb"(?s)DICM|[\x02\x08]\0.\0(?:[A-Z]{2}|..\0\0)")
_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_READ_AHEAD = 8192
OUT_OF_GAMUT = 0.02
"""If more of the pixels than this are no colour when read as YCbCr, they are not YCbCr."""


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM" or bool(_BARE.match(content))


@contextmanager
def reading_dicom(name: str) -> Iterator[None]:
    """pydicom reads a tag only when it is used, so any use of a file can find it damaged."""
    from pydicom import charset

    # pydicom expects Python's codec to strip GB 2312's escape sequence, which it leaves in.
    charset.handled_encodings = ("iso2022_jp", "iso2022_jp_2")  # type: ignore[assignment]
    with warnings.catch_warnings(action="ignore"):  # they quote the file's tags
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # pydicom has no narrower type for a malformed file
            cause = " ".join(str(error).split())[:160]
            raise InputError(
                f"{name} is damaged, or is DICOM of a kind that cannot be read ({cause}). "
                "Export it again, uncompressed.",
                "damaged",
            ) from None


def parse_dicom(content: bytes, name: str = "It") -> "Dataset":
    import pydicom  # here, because it takes a fifth of a second

    preamble = bytes(128) if content.startswith(b"DICM") else b""
    file = pydicom.dcmread(stream := _Counted(preamble + content), force=True)
    if stream.short_reads > 1 or stream.tell() > len(preamble + content) or not len(file):
        raise cut_short(name)
    return file


class _Counted(io.BytesIO):
    """A file that counts its short reads, since pydicom takes a cut file for a whole one."""

    short_reads = 0
    """A whole file has one, which finds nothing more at its end."""

    def read(self, size: int | None = -1, /) -> bytes:
        content = super().read(size)
        # A search for the end of a value reads ahead, and then steps back.
        if size and len(content) < size != _READ_AHEAD:
            self.short_reads += 1 + bool(content)
        return content


def cut_short(name: str) -> InputError:
    return InputError(f"{name} is damaged: it is cut short. Export or copy it again.", "damaged")


def has_pixels(file: "Dataset") -> bool:
    return any(tag in file for tag in _PIXELS)


def frame_count(file: "Dataset") -> int:
    return int(file.get("NumberOfFrames") or 1)


def dicom_levels(content: bytes, name: str, check: Callable[[int, int], None]) -> np.ndarray:
    """The grey or colour levels of a file's one frame. `check` sees its pixels and frames."""
    with reading_dicom(name):
        file = parse_dicom(content, name)
        if not has_pixels(file):
            kind = getattr(file.get("SOPClassUID"), "name", "")
            if kind.endswith("Storage") and "Image" not in kind:
                raise InputError(
                    f"{name} is a DICOM file without a picture ({kind}). Name the image.", "damaged"
                )
        check(file.Rows * file.Columns, frame_count(file))
        return frame_levels(file, 0, name)


def dicom_frames(content: bytes, name: str) -> Iterator[np.ndarray]:
    """The levels of each frame of a volume or a loop."""
    with reading_dicom(name):
        file = parse_dicom(content, name)
    for index in range(frame_count(file)):
        with reading_dicom(name):
            levels = frame_levels(file, index, name)
        yield levels


def frame_levels(file: "Dataset", index: int, name: str) -> np.ndarray:
    """uint8 (row, column) or (row, column, RGB)."""
    return (255 * _brightness(file, _stored(file, index, name)).clip(0, 1)).round().astype("u1")


def _stored(file: "Dataset", index: int, name: str) -> np.ndarray:
    """Its values before any table or window, with colours in RGB."""
    from pydicom import encaps, uid
    from pydicom.pixels import pixel_array

    if "TransferSyntaxUID" not in file.file_meta:
        implicit, _ = file.original_encoding
        little = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        file.file_meta.TransferSyntaxUID = little
    syntax, colour = (
        file.file_meta.TransferSyntaxUID,
        file.setdefault("SamplesPerPixel", 1).value > 1,
    )
    file.setdefault("PlanarConfiguration", 0)
    if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
        frames = encaps.generate_frames(file.PixelData, number_of_frames=frame_count(file))
        return _jpeg(file, next(islice(frames, index, None)))
    if syntax in (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K):
        return _high_throughput(file, index)
    if syntax not in (
        *uid.UncompressedTransferSyntaxes,
        *uid.JPEG2000TransferSyntaxes,
        uid.RLELossless,
    ):
        raise InputError(
            f"{name} is compressed as {syntax.name}. Export it uncompressed.", "damaged"
        )
    if colour and syntax in uid.UncompressedTransferSyntaxes:
        samples = 3 * file.Rows * file.Columns * frame_count(file)
        whole = len(file.PixelData) >= samples * file.BitsAllocated // 8
        if whole and file.PhotometricInterpretation == "YBR_FULL_422":
            # A tool decompressed it and left the tag, with or without converting the colours.
            values = pixel_array(file, index=index, photometric_interpretation="RGB")
            return _from_ybr(values) if _is_ybr(values) else values
    return pixel_array(file, index=index)


def _high_throughput(file: "Dataset", index: int) -> np.ndarray:
    """A frame in HTJ2K, for which pydicom has no decoder of its own."""
    import imagecodecs
    from pydicom import encaps

    frame = encaps.get_frame(file.PixelData, index, number_of_frames=frame_count(file))
    # A stream that claims more pixels than the tags do does not fit in this, and so fails.
    room: Any = bytearray(2 * file.Rows * file.Columns * min(file.SamplesPerPixel, 3))
    values = imagecodecs.jpeg2k_decode(frame, out=room)
    return _from_ybr(values) if file.PhotometricInterpretation == "YBR_FULL" else values


def _jpeg(file: "Dataset", frame: bytes) -> np.ndarray:
    import imagecodecs
    from pydicom import uid

    syntax, ybr = file.file_meta.TransferSyntaxUID, file.PhotometricInterpretation.startswith("YBR")
    if b"\xff\xd9" not in frame[frame.rfind(b"\xff\xda") :]:  # a decoder paints the rest grey
        raise cut_short("Its picture")
    # A stream that claims more pixels than the tags do does not fit in this, and so fails.
    room: Any = bytearray(2 * file.Rows * file.Columns * min(file.SamplesPerPixel, 3))
    lossless = syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1)
    if syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(frame, out=room)
    else:
        shown = held = "rgb" if file.SamplesPerPixel > 1 else None
        if shown and not lossless:  # in lossless JPEG, the decoder converts nothing
            held, ybr = "ycbcr" if _holds_ybr(frame, ybr) else "rgb", False
        values = imagecodecs.jpeg8_decode(frame, colorspace=held, outcolorspace=shown, out=room)
    if file.get("PixelRepresentation"):  # signed
        spare = 8 * values.itemsize - file.BitsStored
        values = (values << spare).view(f"i{values.itemsize}") >> spare
    return _from_ybr(values) if ybr else values


def _holds_ybr(frame: bytes, tagged: bool) -> bool:
    """The stream's own signs overrule the tag, which scanners often get wrong."""
    header = JpegImagePlugin.JpegImageFile(io.BytesIO(frame))
    if bytes(component[0] for component in header.layer) == b"RGB":
        return False
    if "adobe_transform" in header.info:
        return header.info["adobe_transform"] == 1
    # Only YCbCr has components that differ in their sampling or quantisation.
    return tagged or "jfif" in header.info or len({part[1:] for part in header.layer}) > 1


def _is_ybr(values: np.ndarray) -> bool:
    luma, blue, red = np.moveaxis(values.astype(np.float32) - (0, 128, 128), -1, 0)
    colours = np.stack([1.402 * red, -0.344 * blue - 0.714 * red, 1.772 * blue]) + luma
    return bool((abs(colours - 127.5) > 140).any(axis=0).mean() < OUT_OF_GAMUT)


def _from_ybr(values: np.ndarray) -> np.ndarray:
    height, width, _ = values.shape
    return np.asarray(Image.frombytes("YCbCr", (width, height), values.tobytes()).convert("RGB"))


def _brightness(file: "Dataset", stored: np.ndarray) -> np.ndarray:
    """The brightness with which a viewer shows each pixel, from 0 to 1."""
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    kind = file.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(2**file.BitsStored, dtype=stored.dtype), file)[:, :3]
        # Entries of 8 bits may stand in words of 16, whatever the descriptor says.
        return palette[stored] / np.float32(65535 if palette.max() > 255 else 255)
    if stored.ndim == 3:
        return stored / np.float32(2**file.BitsStored - 1)

    values = apply_modality_lut(stored, file).astype(np.float32)
    if file.get("VOILUTSequence"):
        grey = _looked_up(values, file.VOILUTSequence[0], file.original_encoding[1] is not False)
    elif file.get("WindowWidth") and file.get("WindowCenter") is not None:
        grey = _windowed(values, file)
    elif stored.dtype == np.uint8:
        grey = stored / np.float32(2**file.BitsStored - 1)
    else:
        grey = stretched(values)
    inverse = kind == "MONOCHROME1" or file.get("PresentationLUTShape") == "INVERSE"
    return 1 - grey if inverse else grey


def _looked_up(values: np.ndarray, table: "Dataset", little_endian: bool) -> np.ndarray:
    """pydicom indexes a table of 8-bit entries with 8-bit numbers, which wrap round."""
    count, first, bits = table.LUTDescriptor
    count, entries = count or 2**16, table.LUTData
    word = "<u2" if little_endian else ">u2"
    entries = entries if isinstance(entries, bytes) else np.array(entries, word).tobytes()
    entries = np.frombuffer(entries, word if len(entries) >= 2 * count else "u1")[:count]
    return entries[(values - first).clip(0, count - 1).astype(int)] / np.float32(2**bits - 1)


def _windowed(values: np.ndarray, file: "Dataset") -> np.ndarray:
    centre, width = (float(np.ravel(file[t].value)[0]) for t in ("WindowCenter", "WindowWidth"))
    function = file.get("VOILUTFunction")
    if function == "SIGMOID":
        return (1 + np.tanh(2 * (values - centre) / width)) / 2
    if function == "LINEAR_EXACT":
        return (values - centre) / width + 0.5
    return (values - (centre - 0.5)) / max(width - 1, 1e-6) + 0.5


def stretched(values: np.ndarray) -> np.ndarray:
    """The values spread from 0 to 1, as viewers do, since scanners rarely fill 16 bits."""
    levels = np.nan_to_num(values.astype(np.float32))
    levels -= levels.min()
    return levels / (levels.max() or 1)
