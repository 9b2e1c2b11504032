"""The image encoder: loading it, and computing features with it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from eyescribe.data.features import FeatureCache, Grid, Wanted
from eyescribe.recipes.schema import Encoder
from eyescribe_data.batches import batched
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.shards import Shards
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.precision import whole_float32
from eyescribe_models.pretrained import Normalisation, WrongWeights, weights_file

CPU_PASS = 16
"""Images. This bounds the encoder's memory, however many images a batch's records have."""

CPU_BATCH, GPU_BATCH = 4, 32
COARSEST_PATCH = 64
"""In pixels. A larger image has more than one patch."""


def new_encoder(settings: Encoder, pretrained: bool = False) -> ImageEncoder:
    name, size, weights = settings.name, settings.image_size, settings.weights
    return ImageEncoder(
        name,
        size,
        pretrained,
        weights if pretrained else None,
        stages=settings.stages,
        grid=settings.grid,
        trim=settings.trim,
        bfloat16=settings.bfloat16 and settings.frozen,
        normalisation=settings.mean and settings.std and Normalisation(settings.mean, settings.std),
    )


@torch.inference_mode()
@whole_float32()
def encode(encoder: ImageEncoder, pixels: Sequence[np.ndarray], frozen: bool) -> list[Tensor]:
    """A frozen encoder's features are halved in precision, as the cache holds them."""
    images, device = torch.from_numpy(np.concatenate(pixels)), encoder.mean.device
    passes = (
        encoder(some.to(device))
        for some in images.split(CPU_PASS if device.type == "cpu" else GPU_BATCH)
    )
    features = torch.cat([some.half() if frozen else some for some in passes])
    return list(features.split([*map(len, pixels)]))


def image_means(features: Tensor) -> np.ndarray:
    """(image, patch, channel) -> (image, channel)."""
    return torch.stack([image.float().mean(dim=0) for image in features]).cpu().numpy()


def initial_encoder(settings: Encoder) -> ImageEncoder:
    import timm  # seconds to import, and a worker with cached features never needs it

    name, size = settings.name, settings.image_size
    if not timm.is_model(name):
        hint = nearest(name.partition(".")[0], timm.list_models())
        raise InputError(f"encoder.name: timm has no model {name}. {hint}")
    if settings.weights and not (file := weights_file(Path(settings.weights))).is_file():
        raise InputError(f"encoder.weights: there is no file {file}. Check the path.")
    torch.manual_seed(0)  # random weights, too, are the same each time and so can be cached
    try:
        encoder = new_encoder(settings, settings.pretrained).eval()
    except WrongWeights as error:
        raise InputError(
            f"encoder.weights: {error}, so it is not for {name}. Name a file with the weights "
            "of that model, or their own model in encoder.name."
        ) from None
    except Exception as error:  # timm, the hub and safetensors share no narrower type
        remedy = "Without a network, name a file of its weights with --set encoder.weights=FILE."
        if settings.weights:
            remedy = f"Check that {settings.weights} holds that model's weights."
        raise InputError(
            f"Cannot load the encoder {name} for {size}-pixel images: {str(error)[:300]} {remedy}"
        ) from None
    try:
        patches = grid_of(encoder, size).patches
    except Exception as error:  # each family of models fails in its own way
        stages = f" from encoder.stages {list(settings.stages)}" if settings.stages else ""
        raise InputError(
            f"{name} gives no features{stages} for {size}-pixel images: {str(error)[:300]}"
        ) from None
    # Some models, such as PiT, end in one or two class tokens.
    if patches <= 2 and size > COARSEST_PATCH and settings.grid != 1:
        raise InputError(
            f"{name} ends in a summary of the image, and not in patches. Name one of its stages "
            "with --set encoder.stages=[2], or another encoder."
        )
    return encoder


@torch.inference_mode()
def grid_of(encoder: ImageEncoder, size: int) -> Grid:
    _, patches, channels = encoder(torch.zeros(1, size, size, 3, dtype=torch.uint8)).shape
    return Grid(patches=patches, channels=channels)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set torch's thread count inside the block, and restore it afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True)
class SegmentEncoder:
    """Adds one segment to the feature cache a call, in this process or on a Ray Data actor."""

    encoder: ImageEncoder
    settings: Encoder
    records: Shards
    cache: FeatureCache
    grid: Grid
    threads: int
    gpu: bool

    def __call__(self, wanted: Sequence[Wanted]) -> None:
        self.encoder.to("cuda" if self.gpu else "cpu").eval()
        rows = [*dict.fromkeys(each.row for each in wanted)]  # a volume is read once
        records = dict(zip(rows, self.records.take("images", rows), strict=True))
        images = [records[each.row][each.image] for each in wanted]
        # Each thread takes whole batches, so the features do not depend on the number of threads.
        with torch_threads(1), ThreadPoolExecutor(self.threads) as pool:
            pixels = list(pool.map(self.settings.pixels, ([image] for image in images)))
            parts = (map if self.gpu else pool.map)(self._encode, batched(pixels, self._batch))
            features = [one for part in parts for one in part]
        contents = dict(zip((each.picture for each in wanted), features, strict=True))
        self.cache.add(contents, self.grid)

    @property
    def _batch(self) -> int:
        return GPU_BATCH if self.gpu else CPU_BATCH

    def _encode(self, pixels: list[np.ndarray]) -> list[bytes]:
        # Rounding follows a batch's size, which must not depend on how many images were missing.
        whole = pixels + pixels[:1] * (self._batch - len(pixels))
        features = encode(self.encoder, whole, frozen=True)[: len(pixels)]
        # As bytes at once: small tensors kept between large ones fragment the heap.
        return [one.cpu().numpy().tobytes() for one in features]
