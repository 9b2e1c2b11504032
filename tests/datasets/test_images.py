import io
import random
from collections import Counter

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from eyescribe_data import InputError
from eyescribe_data.images import MAX_BYTES, decode, read_image
from harness import to_pixels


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
    with pytest.raises(InputError, match="larger than 512 MiB"):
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
    assert set(outcomes) == {(1, 4, 4, 3), (2, 4, 4, 3), "refused"}  # a preview may become a page


def test_a_limit_on_pixels_counts_all_images_together():
    images = [saved(Image.new("L", (10, 10)))] * 3
    assert len(to_pixels(images, 4, most_pixels=300)) == 3
    with pytest.raises(InputError, match="more than 299 pixels"):
        to_pixels(images, 4, most_pixels=299)


def exif(**tags):
    block = Image.Exif()
    block.update(
        {0x13B: "Synthetic Name", 0x10E: "Synthetic Name"}
        | {int(k[1:]): v for k, v in tags.items()}
    )
    return block


def tagged_files():
    image = Image.merge("RGB", [Image.effect_noise((24, 16), 40 + n) for n in range(3)])
    text = PngInfo()
    text.add_text("Author", "Synthetic Name")
    text.add_itxt("Comment", "Synthetic Name")
    named = {"comment": "Synthetic Name", "xmp": b"Synthetic Name"}
    yield saved(image, "JPEG", exif=exif(_274=6), **named) + b"Synthetic Name"
    yield saved(image, "JPEG", exif=exif(), progressive=True, restart_marker_blocks=1)
    yield saved(image.convert("CMYK"), "JPEG", **named)
    yield saved(image, "MPO", save_all=True, append_images=[image], exif=exif())
    yield saved(image, "PNG", pnginfo=text, exif=exif(_274=3))
    yield saved(image.quantize(), "PNG", pnginfo=text, transparency=0)
    for compression in (None, "tiff_lzw", "jpeg"):
        yield saved(image, "TIFF", compression=compression, artist="Synthetic Name")
    yield saved(image.quantize(), "TIFF", exif=exif(_274=8))
    yield saved(Image.fromarray(np.arange(12, dtype=np.uint16).reshape(3, 4)), "TIFF", exif=exif())


@pytest.mark.parametrize("content", tagged_files(), ids=lambda content: repr(content[:4]))
def test_a_file_is_stored_in_its_own_format_with_its_pixels_and_no_tags(content, tmp_path):
    (tmp_path / "file").write_bytes(content)
    stored = read_image(tmp_path / "file")
    assert b"Synthetic Name" in content and b"Synthetic Name" not in stored
    assert stored[:2] == content[:2]
    assert np.array_equal(decode(stored), decode(content))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP"])
def test_a_file_without_tags_is_stored_as_it_is(kind, tmp_path):
    (tmp_path / "file").write_bytes(content := saved(Image.effect_noise((16, 16), 50), kind))
    assert read_image(tmp_path / "file") == content


@pytest.mark.parametrize("write", [imagecodecs.png_encode, imagecodecs.tiff_encode])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_colour_of_any_depth_in_sixteen_bits_keeps_its_look(write, bits):
    colour = np.full((8, 8, 3), (211, 77, 30), np.uint16)
    assert decode(bytes(write(colour << bits - 8))).getpixel((0, 0)) == (211, 77, 30)


def test_a_deep_white_is_zero_tiff_is_inverted():
    content = imagecodecs.tiff_encode(np.array([[0, 1000, 4000]] * 2, np.uint16), photometric=0)
    assert np.asarray(decode(bytes(content)))[0, :, 0].tolist() == [255, 191, 0]


def test_a_tiffs_picture_may_follow_its_preview(tmp_path):
    preview, picture = Image.new("L", (2, 2)), Image.new("L", (8, 8), 7)
    (tmp_path / "file").write_bytes(saved(preview, "TIFF", save_all=True, append_images=[picture]))
    assert decode(read_image(tmp_path / "file")).getpixel((7, 7)) == (7, 7, 7)
    with pytest.raises(InputError, match="2 frames"):
        decode(saved(picture, "TIFF", save_all=True, append_images=[Image.new("L", (8, 7))]))
