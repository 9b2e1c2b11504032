import argparse
import json
import os

import pytest
import safetensors.torch
import timm
import torch

from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.pretrained import IMAGENET, Normalisation, WrongWeights

PIXELS = torch.randint(256, (2, 64, 64, 3), generator=torch.Generator().manual_seed(0)).byte()


@pytest.fixture(scope="module")
def weights():
    torch.manual_seed(0)
    return {
        k: v + torch.rand_like(v) / 10
        for k, v in timm.create_model("test_vit").state_dict().items()
    }


def features(file, **options):
    return ImageEncoder("test_vit", 64, True, str(file), **options).eval()(PIXELS)


@pytest.fixture
def plain(weights, tmp_path):
    safetensors.torch.save_file(weights, tmp_path / "plain.safetensors")
    return tmp_path / "plain.safetensors"


@pytest.mark.parametrize(("holder", "prefix"), [("model", ""), ("teacher", "module.backbone.")])
def test_a_research_checkpoint_loads_with_imagenets_normalisation(weights, plain, holder, prefix):
    held = {prefix + key: value for key, value in weights.items()} | {
        "decoder_pred.bias": torch.ones(1)
    }
    torch.save(
        {holder: held, "args": argparse.Namespace(lr=1), "epoch": 3},
        file := plain.with_name("a.pth"),
    )
    assert features(file).equal(features(plain, normalisation=Normalisation(*IMAGENET)))
    assert not features(file).equal(features(plain))


def test_no_code_in_a_checkpoint_is_run(weights, tmp_path):
    class Harmful:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": weights, "extra": Harmful()}, tmp_path / "a.pth")
    with pytest.raises(ValueError, match="could run code"):
        features(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


def as_transformers(weights):
    names = {"cls_token": "embeddings.cls_token", "pos_embed": "embeddings.position_embeddings"}
    names |= {
        "patch_embed.proj": "embeddings.patch_embeddings.projection",
        "blocks": "encoder.layer",
    }
    names |= {"attn.proj": "attention.output.dense", "attn": "attention.attention"}
    names |= {"ls1.gamma": "layer_scale1.lambda1", "ls2.gamma": "layer_scale2.lambda1"}
    theirs = {}
    for key, value in weights.items():
        for ours, name in names.items():
            key = key.replace(ours, name)
        key = "layer" + key if key.startswith("norm.") else key
        parts = ("query", "key", "value") if "qkv" in key else ("",)
        for part, chunk in zip(parts, value.chunk(len(parts)), strict=True):
            theirs[key.replace("qkv", part)] = chunk.clone()
    return theirs


def test_a_folder_of_transformers_loads_whole_with_its_own_normalisation(weights, plain, tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    own = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.4, 0.5, 0.6]}
    (folder / "preprocessor_config.json").write_text(json.dumps(own))
    safetensors.torch.save_file(theirs := as_transformers(weights), folder / "model.safetensors")
    assert features(folder).equal(features(plain, normalisation=Normalisation(*own.values())))

    del theirs["encoder.layer.2.mlp.fc1.bias"]
    safetensors.torch.save_file(theirs, folder / "model.safetensors")
    with pytest.raises(WrongWeights, match=r"lacks 1 weight.*blocks\.2\.mlp\.fc1\.bias"):
        features(folder)
    (folder / "config.json").write_text('{"num_attention_heads": 16}')
    with pytest.raises(WrongWeights, match="16 attention heads"):
        features(folder)


@pytest.mark.parametrize(
    ("name", "stages", "tuned"),
    [("test_vit", (), {"blocks.4", "blocks.5"}), ("test_vit", (1, 3), {"blocks.2", "blocks.3"}),
     ("test_resnet", (), {"layer3.0", "layer4.0"})],
)  # fmt: skip
def test_only_the_last_blocks_that_it_uses_are_tuned(name, stages, tuned):
    encoder = ImageEncoder(name, 64, stages=stages)
    encoder.tune_last(2)
    encoder(PIXELS).sum().backward()
    learning = (key for key, p in encoder.backbone.named_parameters() if p.grad is not None)
    assert {".".join(key.split(".")[:2]) for key in learning} - {
        "norm.weight",
        "norm.bias",
    } == tuned
