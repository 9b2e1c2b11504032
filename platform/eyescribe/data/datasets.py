"""Opening a dataset as a recipe sees it: with its splits, and with keywords if it needs them."""

import logging
import random
from collections.abc import Sequence
from dataclasses import replace

from eyescribe.recipes.schema import Recipe
from eyescribe_data import DatasetStore, phantoms
from eyescribe_data.errors import InputError
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.phantoms.reports import DICTIONARY
from eyescribe_data.record import Split
from eyescribe_data.store import Dataset, Entry
from eyescribe_data.text import Language

SYNTHETIC: dict[str, Language] = {"synthetic-en": "en", "synthetic-zh": "zh"}
DEFAULT_DATASET = "synthetic-en"
SYNTHETIC_RECORDS = 600

log = logging.getLogger(__name__)


def open_dataset(store: DatasetStore, reference: str) -> Dataset:
    """A stored dataset. The synthetic ones are generated at their first use."""
    if reference not in SYNTHETIC or store.versions(reference):
        return store.open(reference)
    log.info("Generating %s: %d synthetic B-scans with reports", reference, SYNTHETIC_RECORDS)
    language = SYNTHETIC[reference]
    return store.add(
        reference,
        phantoms.generate(SYNTHETIC_RECORDS, language),
        language=language,
        dictionary=DICTIONARY[language],
        synthetic=True,
    )


def for_training(dataset: Dataset, recipe: Recipe) -> Dataset:
    """Refuses a dataset that lacks what the recipe learns from."""
    label, traits = dataset.manifest.label, recipe.traits
    dataset = resplit_for(dataset, recipe)
    if recipe.has_keywords:
        named = recipe.keywords.lexicon
        if named or not any(entry.keywords for entry in dataset.entries if entry.split == "train"):
            dataset = replace(dataset, lexicon=load_lexicon(named))
        phrases = {phrase for entry in dataset.labelled("train") for phrase in entry.keywords}
        if len(phrases) < 2:
            raise InputError(
                f"Every training record of {label} has the one keyword {phrases.pop()!r}. Import "
                "keywords, or name a lexicon for these reports with --set keywords.lexicon=FILE."
            )
        dataset.labelled("val")

    training = scored(dataset, recipe, "train")
    scored(dataset, recipe, "val")
    if traits.reads_flow and not any(entry.flow for entry in training):
        raise InputError(
            f"No training record of {label} has blood flow. Import it in columns oa_psv … pca_ri, "
            "or use --set model.flow=false."
        )
    return dataset


def scored(dataset: Dataset, recipe: Recipe, split: Split) -> list[Entry]:
    """The records that have what the recipe's model predicts."""
    return dataset.reported(split) if recipe.traits.writes else dataset.labelled(split)


def sample(entries: Sequence[Entry], most: int, seed: int) -> list[Entry]:
    """A random choice, in the same order."""
    chosen = random.Random(seed).sample(range(len(entries)), min(most, len(entries)))
    return [entries[n] for n in sorted(chosen)]


def resplit_for(dataset: Dataset, recipe: Recipe) -> Dataset:
    split = recipe.split
    return replace(dataset, resplit=(split.seed, split.shares)) if split.random else dataset
