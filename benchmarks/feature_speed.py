"""The time of a recipe's features: all of them, and then after each usual change of the data.

Each time is that of bringing the cache up to date. Loading the encoder, which every run does, is
left out.
"""

import argparse
import json
import time
from dataclasses import replace
from functools import partial

from commands import scratch_home, seconds
from eyescribe.data.encoding import SegmentEncoder, grid_of, initial_encoder
from eyescribe.data.features import FeatureCache
from eyescribe.erasure.withdrawal import withdraw
from eyescribe.recipes.loading import load_recipe
from eyescribe.settings import Settings, guard_this_process
from eyescribe.training.prepare import fill_cache
from eyescribe_data.batches import usable_cpus
from eyescribe_data.dataset import Dataset


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="one of your datasets")
    parser.add_argument("--recipe", default="best-cpu")
    parser.add_argument("--records", type=int, default=400, help="use at most this many")
    options = parser.parse_args()
    guard_this_process()
    source, recipe = (
        Settings.from_environment().datasets.open(options.data),
        load_recipe(options.recipe),
    )
    records = [record for record, _ in zip(source.records(), range(options.records), strict=False)]
    encoder = initial_encoder(recipe.encoder)
    grid = grid_of(encoder, recipe.encoder.image_size)
    with scratch_home() as settings:
        add = partial(settings.datasets.add, "timed", language=source.manifest.language)
        cache = FeatureCache.of(settings.storage, encoder.fingerprint())

        def update(dataset: Dataset) -> float:
            _ = dataset.pictures  # an import stores these
            work = SegmentEncoder(
                encoder, recipe.encoder, dataset.shards, cache, grid, usable_cpus(), False
            )
            return seconds(lambda: fill_cache(work, dataset, recipe, settings))

        first, cpu_s = add(r for n, r in enumerate(records) if n % 100 != 50), time.process_time()
        all_s = update(first)
        cpu_s = (time.process_time() - cpu_s) / len(cache.pictures())
        shares = {"one_percent_more": update(add(records))}
        splits = ({"train": "val", "val": "test"}.get(r.split, "train") for r in records)
        resplit = (replace(r, split=split) for r, split in zip(records, splits, strict=True))  # type: ignore[arg-type]
        shares["another_split"] = update(add(resplit))
        withdraw(settings, "timed", [records[0].patient_id or records[0].id])
        left = settings.datasets.open("timed")
        shares["withdrawal"] = update(left)
    figures = {"records": len(records), "all_s": all_s, "cpu_s_an_image": cpu_s}
    print(json.dumps(figures | {name: spent / all_s for name, spent in shares.items()}))


if __name__ == "__main__":
    main()
