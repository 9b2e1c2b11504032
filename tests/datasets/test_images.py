import io
import random
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from eyescribe_data import InputError
from eyescribe_data.images import MAX_BYTES, decode, read_image, to_pixels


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


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "BMP"])
@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_grey_palette_and_colour_images_keep_their_look(kind, mode):
    colour = (90, 90, 90) if mode == "L" else (200, 80, 30)
    image = Image.new("RGB", (2, 2), colour)
    image = image.quantize() if mode == "P" else image.convert(mode)
    assert decode(saved(image, kind)).getpixel((0, 0)) == colour


def test_a_tiffs_further_pages_are_not_dropped_silently_but_its_preview_is():
    first = Image.new("L", (8, 8), 7)
    with pytest.raises(InputError, match="2 frames"):
        decode(saved(first, "TIFF", save_all=True, append_images=[first]))
    previewed = saved(first, "TIFF", save_all=True, append_images=[Image.new("L", (2, 2))])
    assert decode(previewed).getpixel((7, 7)) == (7, 7, 7)


def test_too_large_a_file_is_refused(tmp_path):
    with (tmp_path / "huge.png").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than 128 MiB"):
        read_image(tmp_path / "huge.png")


def test_a_file_with_changed_bytes_is_read_or_refused():
    image, tags, chance = Image.new("RGB", (8, 8)), Image.Exif(), random.Random(0)
    tags.update({0x112: 6, 0x10F: "maker", 0x11A: 72.0})
    pages = {"save_all": True, "append_images": [image.resize((4, 4))]}
    files = [saved(image, "JPEG", exif=tags), saved(image, "TIFF", **pages)]
    outcomes = Counter()
    for content in map(bytearray, files * 1500):
        content[chance.randrange(min(len(content), 500))] = chance.choice([0, 2, 5, 10, 255])
        try:
            outcomes[to_pixels([bytes(content)], 4).shape] += 1
        except InputError:
            outcomes["refused"] += 1
    assert set(outcomes) == {(1, 4, 4, 3), "refused"}


def test_a_limit_on_pixels_counts_all_images_together():
    images = [saved(Image.new("L", (10, 10)))] * 3
    assert len(to_pixels(images, 4, most_pixels=300)) == 3
    with pytest.raises(InputError, match="more than 299 pixels"):
        to_pixels(images, 4, most_pixels=299)
