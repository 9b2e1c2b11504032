import io

import numpy as np
import pytest
from PIL import Image

from eyescribe_data import InputError
from eyescribe_data.images import decode


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def test_sixteen_bits_are_scaled_not_clipped():
    image = Image.fromarray(np.array([[0, 1000, 4000]], np.uint16))
    assert np.asarray(decode(saved(image)))[0, :, 0].tolist() == [0, 64, 255]


def test_transparency_is_black():
    assert decode(saved(Image.new("RGBA", (1, 1), (200, 9, 9, 0)))).getpixel((0, 0)) == (0, 0, 0)


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert decode(saved(Image.new("L", (8, 4)), "JPEG", exif=exif)).size == (4, 8)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "BMP"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.6])
def test_a_truncated_image_is_refused(kind, kept):
    content = saved(Image.effect_noise((64, 64), 50), kind)
    with pytest.raises(InputError, match="damaged"):
        decode(content[: int(len(content) * kept)])


def test_too_many_pixels_are_refused():
    with pytest.raises(InputError, match="pixels"):
        decode(saved(Image.new("1", (10_000, 9_000))))
