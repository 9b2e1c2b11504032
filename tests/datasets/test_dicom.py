import io
from functools import partial

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, dcmread, encaps, uid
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


def eight_bit_table(kind):
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 8])
    table.add_new("LUTData", "OW", (np.arange(4096) // 16).astype(kind).tobytes())
    return table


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
        (
            dicom(
                np.array([[0, 1, 2, 3]], np.uint16),
                WindowCenter=2,
                WindowWidth=4,
                VOILUTFunction="LINEAR_EXACT",
            ),
            [0, 64, 128, 191],
        ),
        (
            dicom(RAMP, WindowCenter=1000, WindowWidth=4000, VOILUTFunction="SIGMOID"),
            [69, 128, 243, 186],
        ),
        (dicom(RAMP, VOILUTSequence=[eight_bit_table("<u2")]), [0, 62, 250, 125]),
        (dicom(RAMP, VOILUTSequence=[eight_bit_table("u1")]), [0, 62, 250, 125]),
    ],
    ids=[
        "8 bits",
        "16 bits",
        "inverted",
        "window",
        "rescaled",
        "exact",
        "sigmoid",
        "table",
        "packed",
    ],
)
def test_grey_levels_are_those_that_a_viewer_shows(content, levels):
    assert np.asarray(decode(content))[0, :, 0].tolist() == levels


@pytest.mark.parametrize(("bits", "unit"), [(16, 257), (16, 1), (8, 1)])
def test_a_palette_is_applied(bits, unit):
    tags = {}
    for colour, top in {"Red": 255 * unit, "Green": 128 * unit, "Blue": 0}.items():
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [2, 0, bits]
        tags[f"{colour}PaletteColorLookupTableData"] = np.array([0, top], "<u2").tobytes()
    image = decode(dicom(np.array([[0, 1]], np.uint8), "PALETTE COLOR", **tags))
    assert np.asarray(image)[0].tolist() == [[0, 0, 0], [255, 128, 0]]


ORANGE = np.full((16, 16, 3), (200, 80, 30), np.uint8)


def inside(stream, kind, syntax=uid.JPEGBaseline8Bit, pixels=ORANGE):
    tags = {"PixelData": encaps.encapsulate([bytes(stream)]), "PhotometricInterpretation": kind}
    return dicom(pixels, "RGB" if pixels.ndim == 3 else kind, syntax, **tags)


@pytest.mark.parametrize("kind", ["YBR_FULL_422", "RGB"])
@pytest.mark.parametrize("jfif", [True, False])
@pytest.mark.parametrize("subsampling", [0, 1])
def test_a_jpeg_inside_keeps_its_colours_whatever_its_tag(kind, jfif, subsampling):
    Image.fromarray(ORANGE).save(jpeg := io.BytesIO(), "JPEG", quality=95, subsampling=subsampling)
    stream = jpeg.getvalue() if jfif else jpeg.getvalue()[:2] + jpeg.getvalue()[20:]
    assert decode(inside(stream, kind)).getpixel((8, 8)) == pytest.approx((200, 80, 30), abs=3)


@pytest.mark.parametrize(
    ("syntax", "write"),
    [
        (uid.JPEGLosslessSV1, partial(imagecodecs.jpeg8_encode, lossless=True)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    ],
)
def test_lossless_jpeg_is_read(syntax, write):
    grey = inside(write(RAMP), "MONOCHROME2", syntax, RAMP)
    assert np.asarray(decode(grey))[0, :, 0].tolist() == [0, 64, 255, 128]
    assert np.array_equal(decode(inside(write(ORANGE), "RGB", syntax)), ORANGE)


@pytest.mark.parametrize("mode", ["RGB", "YCbCr"])
def test_pixels_that_were_decompressed_under_their_old_tag_are_read(mode):
    picture = Image.fromarray(np.pad(ORANGE, [(4, 4), (4, 4), (0, 0)]))
    content = dicom(
        np.asarray(picture.convert(mode)), "RGB", PhotometricInterpretation="YBR_FULL_422"
    )
    assert decode(content).getpixel((8, 8)) == pytest.approx((200, 80, 30), abs=3)


@pytest.mark.parametrize("implicit", [True, False])
def test_a_file_without_its_preamble_is_read(implicit):
    file, bare = dcmread(io.BytesIO(dicom(ORANGE, "RGB"))), io.BytesIO()
    Dataset(dict(file.items())).save_as(bare, implicit_vr=implicit, little_endian=True)
    assert b"DICM" not in bare.getvalue()
    assert np.array_equal(decode(bare.getvalue()), ORANGE)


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
