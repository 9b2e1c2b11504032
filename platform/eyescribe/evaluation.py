"""A bundle on a dataset: its reports, and their scores beside three controls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from eyescribe.baselines import constant_report, derangement, nearest_neighbours
from eyescribe.features import FeatureCache
from eyescribe.predictor import Model
from eyescribe.progress import with_progress
from eyescribe.scores import Scores, score
from eyescribe_data.dataset import Dataset, Entry
from eyescribe_data.errors import InputError
from eyescribe_data.record import Split
from eyescribe_data.storage import Location


@dataclass(frozen=True)
class Evaluation:
    dataset: str
    split: Split
    records: int
    synthetic: bool
    tokens: str
    rows: dict[str, Scores]
    warnings: list[str]


def write_reports(
    model: Model, dataset: Dataset, entries: Sequence[Entry], storage: Location
) -> list[str]:
    batches = _features(model, dataset, entries, storage, "Writing reports")
    return [report for batch in batches for report in model.write(batch)]


def evaluate(model: Model, dataset: Dataset, split: Split, storage: Location) -> Evaluation:
    manifest = dataset.manifest
    if model.card.language != manifest.language:
        raise InputError(
            f"The model writes {model.card.language} and {manifest.label} is in "
            f"{manifest.language}. Name a dataset in the model's language."
        )
    entries, training = dataset.reported(split), dataset.reported("train")
    tokenize = manifest.tokenizer.split  # the dataset's, so that all models are scored alike
    constant = constant_report(
        [entry.report for entry in training],
        [entry.report for entry in dataset.reported("val")],
        tokenize,
    )

    reports, means = [], []
    for batch in _features(model, dataset, entries, storage, "Writing reports"):
        reports += model.write(batch)
        means.append(_means(batch))
    known = _features(model, dataset, training, storage, "Reading training records for retrieval")
    neighbours = nearest_neighbours(np.vstack(means), np.vstack([_means(b) for b in known]))

    hypotheses = {
        "model": reports,
        "constant": [constant] * len(entries),
        "retrieval": [training[n].report for n in neighbours],
        # A report depends on its record's images alone, so swapping images swaps reports.
        "shuffled_images": [reports[n] for n in derangement(len(entries))],
    }
    references = [[entry.report] for entry in entries]
    rows = {name: score(texts, references, tokenize) for name, texts in hypotheses.items()}

    warnings = model.card.caveats()
    if rows["model"]["bleu4"] <= rows["constant"]["bleu4"]:
        warnings.append("The model does not beat one constant report on BLEU-4.")
    if split == "train":
        warnings.append("These are training records, and retrieval finds each one itself.")
    return Evaluation(
        dataset=f"{manifest.name}@{manifest.version}",
        split=split,
        records=len(entries),
        synthetic=manifest.synthetic,
        tokens=manifest.tokenizer.description,
        rows=rows,
        warnings=warnings,
    )


def _features(
    model: Model, dataset: Dataset, entries: Sequence[Entry], storage: Location, task: str
) -> Iterator[list[Tensor]]:
    """Batch by batch, from the cache if training left one for this encoder."""
    cache = FeatureCache.of(storage, dataset, model.encoder.fingerprint())
    grid = cache.grid()
    size = model.card.recipe.decoding.batch_size
    for start in with_progress(range(0, len(entries), size), task):
        rows = [entry.row for entry in entries[start : start + size]]
        if grid:
            yield [torch.tensor(record) for record in cache.take(rows, grid)]
        else:
            yield model.features(dataset.shards.take("images", rows))


def _means(features: list[Tensor]) -> np.ndarray:
    return torch.stack([record.float().mean(dim=(0, 1)) for record in features]).cpu().numpy()
