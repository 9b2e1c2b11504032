"""A DICOM file's pixels, as a viewer shows them. No other tag leaves this module."""

import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from eyescribe_data.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset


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
    """From 0 to 1."""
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
