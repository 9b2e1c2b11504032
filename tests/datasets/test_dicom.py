import io

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, encaps, uid
from pydicom.dataset import FileMetaDataset

from eyescribe_data import InputError
from eyescribe_data.images import decode

RAMP = np.array([[0, 1000, 4000, 2000]], np.uint16)


def dicom(pixels, kind="MONOCHROME2", syntax=None, **tags):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.SOPClassUID, file.SOPInstanceUID = uid.UltrasoundImageStorage, uid.generate_uid()
    file.PatientName, file.PatientID = "Synthetic^Name", "ID-8675309"
    file.set_pixel_data(pixels, kind, 8 * pixels.itemsize)
    file.update(tags)
    if syntax:
        file.file_meta.TransferSyntaxUID = syntax
    content = io.BytesIO()
    file.save_as(content, enforce_file_format=True)
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "levels"),
    [
        (dicom(np.array([[10, 20, 30, 40]], np.uint8)), [10, 20, 30, 40]),
        (dicom(RAMP), [0, 64, 255, 128]),
        (dicom(RAMP, "MONOCHROME1"), [255, 191, 0, 128]),
        (dicom(RAMP, WindowCenter=[1000, 9], WindowWidth=[1001, 9]), [0, 128, 255, 255]),
        (
            dicom(RAMP, RescaleSlope=1, RescaleIntercept=-2000, WindowCenter=0, WindowWidth=1001),
            [0, 0, 255, 128],
        ),
    ],
    ids=["8 bits", "16 bits", "inverted", "window", "rescaled"],
)
def test_grey_levels_are_those_that_a_viewer_shows(content, levels):
    assert np.asarray(decode(content))[0, :, 0].tolist() == levels


def test_a_palette_is_applied():
    tags = {}
    for colour, top in {"Red": 65535, "Green": 32896, "Blue": 0}.items():
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [2, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = np.array([0, top], "<u2").tobytes()
    image = decode(dicom(np.array([[0, 1]], np.uint8), "PALETTE COLOR", **tags))
    assert np.asarray(image)[0].tolist() == [[0, 0, 0], [255, 128, 0]]


def test_a_jpeg_inside_keeps_its_colours():
    image, jpeg = Image.new("RGB", (16, 16), (200, 80, 30)), io.BytesIO()
    image.save(jpeg, "JPEG", quality=95)
    inside = {"PixelData": encaps.encapsulate([jpeg.getvalue()])}
    inside["PhotometricInterpretation"] = "YBR_FULL_422"
    content = dicom(np.asarray(image), "RGB", uid.JPEGBaseline8Bit, **inside)
    assert decode(content).getpixel((8, 8)) == pytest.approx((200, 80, 30), abs=3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (dicom(RAMP)[:-5], "damaged"),
        (dicom(RAMP)[:140], "damaged"),
        (dicom(np.zeros((3, 2, 2), np.uint8)), "has 3 frames"),
        (dicom(RAMP, Rows=60_000, Columns=60_000), "pixels"),
    ],
    ids=["cut pixels", "cut header", "cine loop", "huge"],
)
def test_what_cannot_be_shown_is_explained(content, message):
    with pytest.raises(InputError, match=message):
        decode(content)


def test_an_import_stores_the_pixels_and_no_tag(run, folder, tmp_path):
    (folder / "IM0001").write_bytes(dicom(RAMP))
    [record] = run("image,report\nIM0001,Clear.\n").dataset.records()
    assert np.asarray(decode(record.images[0]))[0, :, 0].tolist() == [0, 64, 255, 128]
    stored = b"".join(f.read_bytes() for f in (tmp_path / "storage").rglob("*") if f.is_file())
    assert b"Clear." in stored
    assert b"Synthetic" not in stored
    assert b"8675309" not in stored
