import pytest
import safetensors.torch
import timm
import torch

from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.precision import whole_float32
from eyescribe_models.weights import dump_weights, load_weights


def pixels(count, size):
    return torch.randint(256, (count, size, size, 3), dtype=torch.uint8)


@pytest.mark.parametrize(
    ("name", "size", "grid"),
    [
        ("resnet18", 64, (4, 512)),
        ("test_vit", 64, (16, 64)),  # tokens, after a class token
        ("swin_tiny_patch4_window7_224", 64, (4, 768)),  # channels last
    ],
)
def test_each_family_gives_patches(name, size, grid):
    assert ImageEncoder(name, size).eval()(pixels(2, size)).shape == (2, *grid)


@pytest.mark.parametrize(
    ("name", "stages", "grid", "shape"),
    [
        ("resnet18", [3, 4], None, (4, 256 + 512)),
        ("resnet18", [], 7, (4, 512)),  # a grid never adds patches
        ("test_vit", [0, 2, 5], 2, (4, 3 * 64)),
    ],
)
def test_stages_are_joined_on_one_grid(name, stages, grid, shape):
    plain, images = ImageEncoder(name, 64).eval(), pixels(2, 64)
    joined = ImageEncoder(name, 64, stages=stages, grid=grid).eval()
    load_weights(joined, dump_weights(plain))
    features, last = joined(images), plain(images)
    assert features.shape == (2, *shape)
    torch.testing.assert_close(features.mean(1)[:, -last.shape[2] :], last.mean(1))
    assert joined.fingerprint() != plain.fingerprint()


def test_fine_tuning_leaves_batch_norm_statistics_alone():
    encoder = ImageEncoder("test_resnet", 32).train()
    before = encoder.fingerprint()
    encoder(pixels(4, 32))
    assert encoder.training
    assert encoder.fingerprint() == before


def test_a_gpu_gives_the_features_of_the_cpu(gpu):
    torch.manual_seed(0)
    encoder, images = ImageEncoder("resnet18", 224).eval(), pixels(8, 224)
    expected = encoder(images)
    with whole_float32():
        features = encoder.to(gpu)(images.to(gpu)).cpu()
    assert (features - expected).norm() / expected.norm() < 1e-5


def test_the_fingerprint_follows_weights_and_image_size():
    first, second, larger = (ImageEncoder("test_resnet", size) for size in (32, 32, 64))
    assert first.fingerprint() != second.fingerprint()
    for other in (second, larger):
        load_weights(other, dump_weights(first))
    assert first.fingerprint() == second.fingerprint() != larger.fingerprint()


def test_weights_load_from_a_local_file(tmp_path):
    published = timm.create_model("test_resnet").eval()
    safetensors.torch.save_file(published.state_dict(), tmp_path / "w.safetensors")
    encoder = ImageEncoder("test_resnet", 32, True, str(tmp_path / "w.safetensors")).eval()
    image = pixels(1, 32)
    mean, std = (torch.tensor(published.pretrained_cfg[key]) for key in ("mean", "std"))
    expected = published.forward_features(((image / 255 - mean) / std).permute(0, 3, 1, 2))
    torch.testing.assert_close(encoder(image), expected.flatten(2).mT, atol=1e-4, rtol=1e-4)


def test_bfloat16_changes_features_little_and_a_cpu_without_it_uses_float32(monkeypatch):
    torch.manual_seed(0)
    plain, halved = (ImageEncoder("test_vit", 64, bfloat16=own).eval() for own in (False, True))
    load_weights(halved, dump_weights(plain))
    expected = plain(images := pixels(4, 64))
    monkeypatch.setattr("eyescribe_models.encoder.cpu_has_bfloat16", lambda: True)
    assert 0 < (halved(images) - expected).norm() / expected.norm() < 0.03
    assert (halved(images).dtype, halved.fingerprint() == plain.fingerprint()) == (
        torch.float32,
        False,
    )
    monkeypatch.setattr("eyescribe_models.encoder.cpu_has_bfloat16", lambda: False)
    assert halved(images).equal(expected)
