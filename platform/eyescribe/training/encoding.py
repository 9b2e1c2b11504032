"""A run's first encoder, and filling the feature cache with Ray Data, a shard a task."""

import logging
import warnings
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray.data
import timm
import torch
from ray.exceptions import ObjectLostError, RayActorError

from eyescribe.cluster.placement import place
from eyescribe.cluster.ray_data import data_context
from eyescribe.cluster.sizing import Placement
from eyescribe.encoder import encode, new_encoder
from eyescribe.features import COLUMN, FeatureCache, Grid
from eyescribe.recipes.schema import Encoder, Recipe
from eyescribe.training.job import CachedFeatures, Pixels
from eyescribe_data.batches import batched, with_progress
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.images import to_pixels
from eyescribe_data.storage import Location, Shards
from eyescribe_data.store import Dataset
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.weights import dump_weights, load_weights

CPU_BATCH, GPU_BATCH = 4, 32
RESTARTS = 2

log = logging.getLogger(__name__)


def initial_encoder(settings: Encoder) -> ImageEncoder:
    name, size = settings.name, settings.image_size
    if not timm.is_model(name):
        hint = nearest(name.partition(".")[0], timm.list_models())
        raise InputError(f"encoder.name: timm has no model {name}. {hint}")
    if settings.weights and not Path(settings.weights).is_file():
        raise InputError(f"encoder.weights: there is no file {settings.weights}. Check the path.")
    torch.manual_seed(0)  # random weights, too, are the same each time and so can be cached
    try:
        encoder = new_encoder(settings, settings.pretrained).eval()
    except Exception as error:  # timm, the hub and safetensors share no narrower type
        raise InputError(
            f"Cannot load the encoder {name} for {size}-pixel images: {str(error)[:300]} "
            "Without a network, name a file of its weights with --set encoder.weights=FILE."
        ) from None
    try:
        grid_of(encoder, size)
    except Exception as error:  # each family of models fails in its own way
        stages = f" from encoder.stages {list(settings.stages)}" if settings.stages else ""
        raise InputError(
            f"{name} gives no features{stages} for {size}-pixel images: {str(error)[:300]}"
        ) from None
    return encoder


@torch.inference_mode()
def grid_of(encoder: ImageEncoder, size: int) -> Grid:
    _, patches, channels = encoder(torch.zeros(1, size, size, 3, dtype=torch.uint8)).shape
    return Grid(patches=patches, channels=channels)


def stored_inputs(
    encoder: ImageEncoder, grid: Grid, recipe: Recipe, dataset: Dataset, storage: Location
) -> tuple[CachedFeatures | Pixels, Location]:
    """What workers read, and where they find the encoder: only this process may download."""
    fingerprint = encoder.fingerprint()
    weights = storage / "encoders" / f"{fingerprint}.safetensors"
    if not weights.exists():
        weights.write(dump_weights(encoder))
    if not recipe.encoder.frozen:
        return Pixels(dataset.shards, recipe.encoder.image_size), weights
    cache = FeatureCache.of(storage, dataset, fingerprint)
    if not cache.grid():
        _fill_cache(cache, dataset, recipe, weights)
        cache.complete(grid)
    return CachedFeatures(cache, grid), weights


def _fill_cache(cache: FeatureCache, dataset: Dataset, recipe: Recipe, weights: Location) -> None:
    for restarts_left in reversed(range(RESTARTS + 1)):
        try:
            _encode_missing(cache, dataset, recipe, weights)
            return
        except (RayActorError, ObjectLostError):
            if not restarts_left:
                raise
            log.warning("A worker was lost. Going on with the shards that are left.")


def _encode_missing(
    cache: FeatureCache, dataset: Dataset, recipe: Recipe, weights: Location
) -> None:
    """Shards that an interrupted command finished are kept."""
    missing = [n for n in range(dataset.shard_count) if not cache.shards.file(n).exists()]
    if not missing:
        return
    placement = place(recipe.scaling.model_copy(update={"workers": 1}), len(missing))
    # With restarts, Ray prints an alarming error about their arguments; without, only a warning.
    with data_context(), warnings.catch_warnings(action="ignore"):
        shards = ray.data.from_items(missing, override_num_blocks=len(missing)).map_batches(
            ShardEncoder,
            fn_constructor_args=(recipe.encoder, weights, dataset.shards, cache.shards, placement),
            batch_size=None,
            compute=ray.data.ActorPoolStrategy(
                size=placement.concurrent, max_tasks_in_flight_per_actor=1
            ),
            num_cpus=placement.cpus,
            num_gpus=placement.gpus,
            max_restarts=0,
        )
    task = f"Computing {recipe.encoder.name} features of {dataset.manifest.records} records"
    for _ in with_progress(shards.iter_batches(batch_size=None), task, len(missing)):
        pass


class ShardEncoder:
    def __init__(
        self,
        settings: Encoder,
        weights: Location,
        records: Shards,
        features: Shards,
        placement: Placement,
    ) -> None:
        torch.set_num_threads(placement.threads)
        self.records, self.features, self.size = records, features, settings.image_size
        self.batch = GPU_BATCH if placement.gpus else CPU_BATCH
        self.encoder = new_encoder(settings)
        load_weights(self.encoder, weights.read())
        self.encoder.to("cuda" if placement.gpus else "cpu").eval()

    def __call__(self, shards: dict[str, Any]) -> dict[str, Any]:
        for shard in shards["item"]:
            records = self.records.read(shard, ["images"])["images"].to_pylist()
            contents = []
            for batch in batched(records, self.batch):
                pixels = [to_pixels(record, self.size) for record in batch]
                # As bytes at once: small tensors kept between large ones fragment the heap.
                features = encode(self.encoder, pixels, frozen=True)
                contents += [record.cpu().numpy().tobytes() for record in features]
            self.features.write(shard, pa.table({COLUMN: pa.array(contents, pa.large_binary())}))
        return shards
