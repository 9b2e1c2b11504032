"""A user's own encoder weights: timm's, a research checkpoint, or in the layout of transformers.

A file is read without running any code in it, and must hold every weight of its model.
"""

import argparse
import json
import pickle
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FILE_NAMES = ("model.safetensors", "pytorch_model.bin")
"""In a model's folder."""
_HOLDERS = ("teacher", "model", "state_dict", "model_state_dict")
_PREFIX = re.compile(r"^(?:module\.|backbone\.|dinov2\.|dinov2_with_registers\.|vit\.)+")

_LAYER = r"encoder\.layer\.(\d+)\."
_FROM_TRANSFORMERS = {
    r"embeddings\.cls_token": "cls_token",
    r"embeddings\.mask_token": "mask_token",
    r"embeddings\.register_tokens": "register_tokens",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    _LAYER + r"(?:norm1|layernorm_before)": r"blocks.\1.norm1",
    _LAYER + r"(?:norm2|layernorm_after)": r"blocks.\1.norm2",
    _LAYER + r"attention\.attention": r"blocks.\1.attn",
    _LAYER + r"attention\.output\.dense": r"blocks.\1.attn.proj",
    _LAYER + r"(?:mlp\.fc1|intermediate\.dense)": r"blocks.\1.mlp.fc1",
    _LAYER + r"(?:mlp\.fc2|output\.dense)": r"blocks.\1.mlp.fc2",
    _LAYER + r"layer_scale(\d)\.lambda1": r"blocks.\1.ls\2.gamma",
    r"layernorm": "norm",
}


class WrongWeights(ValueError):
    """A file of weights that is not for this model."""


class Normalisation(NamedTuple):
    """The mean and deviation of red, green and blue, on a scale of 0 to 1."""

    mean: Sequence[float]
    std: Sequence[float]


def weights_file(path: Path) -> Path:
    """A model's folder stands for the weights in it."""
    held = (path / name for name in FILE_NAMES if (path / name).is_file())
    return next(held, path / FILE_NAMES[0]) if path.is_dir() else path


def load_pretrained(backbone: nn.Module, path: Path) -> Normalisation | None:
    """Load a user's weights into a backbone.

    Returns the normalisation that the weights came with. None leaves the model's own.
    """
    file = weights_file(path)
    stored = _read(file)
    held = next((stored[key] for key in _HOLDERS if isinstance(stored.get(key), Mapping)), stored)
    weights = {_PREFIX.sub("", k): v for k, v in held.items() if isinstance(v, Tensor)}
    is_timms = held is stored and weights.keys() <= held.keys()
    if "embeddings.cls_token" in weights:
        weights, is_timms = _from_transformers(weights), False
        _check_heads(backbone, file)
    _load_whole(backbone, weights, file)

    config = _json(file.with_name("config.json")).get("pretrained_cfg", {})
    if "mean" in config and is_timms:
        return Normalisation(config["mean"], config["std"])
    processor = _json(file.with_name("preprocessor_config.json"))
    if processor.get("do_normalize") is False:
        return Normalisation((0, 0, 0), (1, 1, 1))
    if "image_mean" in processor:
        return Normalisation(processor["image_mean"], processor["image_std"])
    # Research checkpoints, RETFound's and VisionFM's too, do not say, and use ImageNet's.
    return None if is_timms else Normalisation(*IMAGENET)


def _read(file: Path) -> Mapping[str, Any]:
    if file.suffix == ".safetensors":
        return safetensors.torch.load_file(file)
    try:
        # Training scripts save their arguments beside the weights, and those are only data.
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(file, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            f"{file} holds more than tensors, and loading the rest could run code. Where you "
            "trust it, save its weights alone."
        ) from None


def _json(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.is_file() else {}


def _from_transformers(theirs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A ViT or DINOv2 under the names of its authors' code, which timm knows."""
    weights = {}
    for key, value in theirs.items():
        for pattern, name in _FROM_TRANSFORMERS.items():
            key = re.sub(f"^{pattern}", name, key)
        weights[key] = value
    for key in [key for key in weights if ".attn.query." in key]:
        parts = [weights.pop(key.replace("query", part)) for part in ("query", "key", "value")]
        weights[key.replace("query", "qkv")] = torch.cat(parts)
    return weights


def _check_heads(backbone: Any, file: Path) -> None:
    """No weight's shape shows how many there are."""
    theirs = _json(file.with_name("config.json")).get("num_attention_heads")
    ours = next((m.num_heads for m in backbone.modules() if hasattr(m, "num_heads")), None)
    if theirs and theirs != ours:
        raise WrongWeights(f"{file} has {theirs} attention heads")


def _load_whole(backbone: nn.Module, weights: dict[str, Tensor], file: Path) -> None:
    own, patches = backbone.state_dict(), "patch_embed.proj.weight"
    # timm would resize these to another patch size, which makes another model of them.
    if patches in own.keys() & weights.keys() and own[patches].shape != weights[patches].shape:
        raise WrongWeights(f"{file} has patches of the shape {list(weights[patches].shape)}")
    # timm's own conversion fits the position embedding to our image size.
    if convert := getattr(sys.modules[type(backbone).__module__], "checkpoint_filter_fn", None):
        weights = convert(weights, backbone)
    # Surplus weights belong to a deeper model only if they lie in a part that this one has.
    parts = {name.partition(".")[0] for name in own} - {"head"}
    faults = {
        "lacks": [k for k in own if k not in weights and not k.endswith("num_batches_tracked")],
        "has a surplus of": [k for k in weights if k not in own and k.partition(".")[0] in parts],
        "has another shape for": [k for k in own if weights.get(k, own[k]).shape != own[k].shape],
    }
    for kind, wrong in faults.items():
        if wrong:
            raise WrongWeights(f"{file} {kind} {len(wrong)} weight(s), first {wrong[0]}")
    backbone.load_state_dict(weights, strict=False)
