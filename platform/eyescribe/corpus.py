"""A dataset as a recipe sees it: with its splits, and with keywords if it needs them."""

import random
from collections.abc import Sequence
from dataclasses import replace

from eyescribe.bundle import Card
from eyescribe.recipes.schema import Recipe
from eyescribe_data.errors import InputError
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.record import Split
from eyescribe_data.store import Dataset, Entry


def for_training(dataset: Dataset, recipe: Recipe) -> Dataset:
    """Refuses a dataset that lacks what the recipe learns from."""
    label, traits = dataset.manifest.label, recipe.traits
    dataset = _resplit(dataset, recipe)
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


def for_model(dataset: Dataset, card: Card) -> Dataset:
    lexicon = card.keywords.lexicon if card.keywords else None
    return replace(with_splits_of(dataset, card), lexicon=lexicon)


def with_splits_of(dataset: Dataset, card: Card) -> Dataset:
    """A random split holds for the data that it was drawn on, or its test would leak."""
    manifest, trained_on = dataset.manifest, card.dataset
    if manifest.name == trained_on.name or manifest.fingerprint == trained_on.fingerprint:
        return _resplit(dataset, card.recipe)
    return dataset


def for_scoring(dataset: Dataset, card: Card, split: Split) -> Dataset:
    """Refuses a dataset in another language, or a split with nothing to score."""
    manifest = dataset.manifest
    if card.language != manifest.language:
        raise InputError(
            f"The model's language is {card.language} and {manifest.label} is in "
            f"{manifest.language}. Name a dataset in the model's language."
        )
    dataset = for_model(dataset, card)
    scored(dataset, card.recipe, split)
    return dataset


def scored(dataset: Dataset, recipe: Recipe, split: Split) -> list[Entry]:
    """The records that have what the recipe's model predicts."""
    return dataset.reported(split) if recipe.traits.writes else dataset.labelled(split)


def sample(entries: Sequence[Entry], most: int, seed: int) -> list[Entry]:
    """A random choice, in the same order."""
    chosen = random.Random(seed).sample(range(len(entries)), min(most, len(entries)))
    return [entries[n] for n in sorted(chosen)]


def _resplit(dataset: Dataset, recipe: Recipe) -> Dataset:
    split = recipe.split
    return replace(dataset, resplit=(split.seed, split.shares)) if split.random else dataset
