"""Fitting a trained model's triage: what health and spoiled images look like, and its limits."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from eyescribe.data.datasets import learned, sample
from eyescribe.data.encoding import image_means, torch_threads
from eyescribe.evaluation.batch import ModelOnData
from eyescribe.evaluation.health import true_health
from eyescribe.inference.bundle import METADATA, SCREEN, ImageProfile, TriageRules
from eyescribe.inference.predictor import Model, Query
from eyescribe.inference.triage import new_screen
from eyescribe_data.batches import batched, fitting, usable_cpus
from eyescribe_data.dataset import Dataset
from eyescribe_data.documents import write_file
from eyescribe_data.privacy.sharing import MIN_PATIENTS
from eyescribe_data.record import Entry
from eyescribe_data.spoiling import FAULTS, spoiled
from eyescribe_data.storage import Location
from eyescribe_models.screen import Screen
from eyescribe_models.weights import dump_weights

LEAST_TRAINING, LEAST_VALIDATION = 20, 5
"""With fewer healthy patients in these splits, a model never clears a record."""
LEAST_FOR_QUALITY = 40
"""With fewer training records, it would take any unusual image for a spoiled one."""
MOST_HEALTHY, MOST_REAL, MOST_SPOILED, MOST_VALIDATION = 256, 400, 96, 1000
HEALTHY_PASSED, SHARP_PASSED, REAL_PASSED = 0.8, 0.9, 0.99
"""On validation, the shares of healthy records that are not novel or hazy, and of all graded."""
BATCH, MAX_THREADS = 16, 8


@torch.inference_mode()
def add_triage(folder: Path, dataset: Dataset, storage: Location) -> None:
    """Adds triage to the bundle in `folder`, from the dataset that it has just been trained on."""
    stored = ModelOnData(Model(folder, "cpu"), dataset, storage)
    metadata = stored.model.metadata
    training = learned(dataset, metadata.recipe, "train")
    validation = sample(learned(dataset, metadata.recipe, "val"), MOST_VALIDATION, 0)
    true = true_health(metadata, dataset, validation)
    screen, rules = new_screen(metadata.channels, TriageRules()), dict[str, object]()
    # One thread gives the same sums on every machine.
    with torch_threads(1):
        rules |= _learn_health(screen, stored, dataset, training, validation, true)
        if len(training) >= LEAST_FOR_QUALITY:
            rules |= _learn_quality(screen, stored, training, validation, true)
    metadata = metadata.model_copy(update={"triage": TriageRules.model_validate(rules)})
    write_file(folder / SCREEN, dump_weights(screen))
    write_file(folder / METADATA, metadata.model_dump_json(indent=2).encode())


def _features(stored: ModelOnData, entries: Sequence[Entry]) -> Iterator[Tensor]:
    for batch in batched(entries, fitting(BATCH, stored.model.metadata.most_images)):
        yield from stored.features([entry.row for entry in batch])


def _learn_health(
    screen: Screen,
    stored: ModelOnData,
    dataset: Dataset,
    training: Sequence[Entry],
    validation: Sequence[Entry],
    true: Sequence[bool | None],
) -> dict[str, object]:
    model, metadata = stored.model, stored.model.metadata
    health = zip(training, true_health(metadata, dataset, training), strict=True)
    healthy = sample([entry for entry, is_healthy in health if is_healthy], MOST_HEALTHY, 0)
    patients = {patient: n for n, patient in enumerate(dict.fromkeys(e.patient for e in healthy))}
    checked = {entry.patient for entry, own in zip(validation, true, strict=True) if own}
    if len(patients) < LEAST_TRAINING or len(checked) < LEAST_VALIDATION or False not in true:
        return {}
    images = [
        record[n % len(record)].clone() for n, record in enumerate(_features(stored, healthy))
    ]
    screen.learn_health(images, [patients[entry.patient] for entry in healthy], MIN_PATIENTS)
    if not len(screen.centres):
        return {}

    sensitivity = metadata.recipe.findings.triage_sensitivity
    queries = map(Query, _features(stored, validation), (entry.flow for entry in validation))
    limits = health_limits(model, screen, queries, true, sensitivity)
    return {"centres": len(screen.centres), **limits}


def health_limits(
    model: Model,
    screen: Screen,
    queries: Iterable[Query],
    healthy: Sequence[bool | None],
    sensitivity: float,
) -> dict[str, float]:
    """The novelty that most healthy records stay under, and the health that few diseased reach."""
    novelties, healths = [], []
    for query in queries:
        decision = model.decide(query)
        novelties.append(screen.novelty(screen.distances(query.features)))
        healths.append(0 if decision.has_finding else decision.health)
    passed, diseased = (np.array([own is kind for own in healthy]) for kind in (True, False))
    novelty = np.array(novelties)
    most_novelty = float(np.quantile(novelty[passed], HEALTHY_PASSED, method="higher"))
    missed = np.where(novelty > most_novelty, 0, healths)[diseased]
    least = np.quantile(missed, sensitivity, method="higher")
    return {"most_novelty": most_novelty, "least_health": max(0.5, float(least))}


def most_poorness_to_clear(poorness: Sequence[float], healthy: Sequence[bool | None]) -> float:
    of_healthy = [own for own, is_healthy in zip(poorness, healthy, strict=True) if is_healthy]
    return float(np.quantile(of_healthy or [1], SHARP_PASSED, method="higher"))


def _learn_quality(
    screen: Screen,
    stored: ModelOnData,
    training: Sequence[Entry],
    validation: Sequence[Entry],
    true: Sequence[bool | None],
) -> dict[str, object]:
    """Diseased images are among the real ones, so that a hazy lens is not taken for a blur."""
    from sklearn.linear_model import LogisticRegression

    real = sample(training, MOST_REAL, 0)
    rows = batched([e.row for e in sample(real, MOST_SPOILED, 0)], BATCH)
    originals = [
        images[len(images) // 2] if images[2:] else images[0]
        for some in rows
        for images in stored.shards.take("images", some)
    ]
    faults = np.arange(len(originals)) % len(FAULTS)

    def spoil(n: int) -> np.ndarray:
        image = spoiled(originals[n], FAULTS[faults[n]], np.random.default_rng(n))
        return image_means(stored.model.features([[image]])[0])

    with ThreadPoolExecutor(min(usable_cpus(), MAX_THREADS)) as pool:
        copies = np.concatenate([*pool.map(spoil, range(len(originals)))])
    means = np.concatenate([*map(image_means, _features(stored, real)), copies])
    classes = np.concatenate([np.zeros(len(means) - len(copies), int), 1 + faults])
    centre, scale = means.mean(axis=0), means.std(axis=0).clip(1e-6)
    fitted = LogisticRegression(max_iter=500, class_weight="balanced")
    weights = fitted.fit((means - centre) / scale, classes).coef_ / scale
    screen.quality = torch.tensor(
        np.column_stack([weights, fitted.intercept_ - weights @ centre])
    ).float()
    poorness = [float(screen.poorness(record).max()) for record in _features(stored, validation)]
    # A few bad validation images must not switch the check off.
    most = float(np.clip(np.quantile(poorness, REAL_PASSED), 0.85, 0.95))
    profiles = [ImageProfile.of(copies[faults == n]) for n in range(len(FAULTS))]
    to_clear = most_poorness_to_clear(poorness, true)
    return {"most_poorness": most, "most_poorness_to_clear": to_clear, "spoiled": profiles}
