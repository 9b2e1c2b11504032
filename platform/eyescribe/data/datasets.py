"""Opening a dataset as a recipe sees it: with its splits, and with keywords if it needs them."""

import logging
import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from eyescribe.data.folds import stated_test, with_fold
from eyescribe.data.templates import users_template
from eyescribe.recipes.loading import vary
from eyescribe.recipes.schema import MAX_FOLDS, Recipe
from eyescribe_data import DatasetStore, phantoms
from eyescribe_data.cohorts import cohorts_of
from eyescribe_data.combination import combine
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.findings.labels import LabelScheme, rare_keywords
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.phantoms.reports import DICTIONARY
from eyescribe_data.privacy.patients import Patient
from eyescribe_data.record import Entry, Split
from eyescribe_data.text import Language

SYNTHETIC: dict[str, Language] = {"synthetic-en": "en", "synthetic-zh": "zh"}
DEFAULT_DATASET = "synthetic-en"
SYNTHETIC_RECORDS = 600
MAX_FITTED_TOKENS = 1000
MIN_LABELLED = 0.1
"""Of the training reports. A lexicon that reads fewer is for other reports."""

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


def open_datasets(store: DatasetStore, references: Sequence[str]) -> Dataset:
    """What a repeated `--data` names, as one dataset."""
    if not references:
        raise InputError("Name a dataset with --data.")
    return combine([open_dataset(store, reference) for reference in references])


def for_training(dataset: Dataset, recipe: Recipe) -> Dataset:
    """Refuses a dataset that lacks what the recipe learns from."""
    label, traits = dataset.manifest.label, recipe.traits
    if recipe.split.random and dataset.parts[1:]:
        raise InputError("split.random is for one dataset. Leave it out, or give --data once.")
    dataset = resplit_for(dataset, recipe)
    if not is_split_by_record(dataset):
        dataset = replace(dataset, seen=seen_rows(dataset, "val", dataset))
    if traits.decides:
        dataset = replace(dataset, scheme=(scheme := label_scheme(dataset, recipe)))
        if not traits.decodes:
            users_template(dataset, recipe, scheme)
    elif recipe.has_keywords:
        named = recipe.keywords.lexicon
        if named or not any(entry.keywords for entry in dataset.entries if entry.split == "train"):
            dataset = replace(dataset, lexicon=load_lexicon(named, dataset.lexicons))
    if recipe.has_keywords and not (traits.decides and traits.writes):
        phrases = {phrase for entry in dataset.labelled("train") for phrase in entry.keywords}
        if len(phrases) < 2 and (
            not phrases or all(entry.keywords for entry in dataset.labelled("train"))
        ):
            shared = f"the one keyword {phrases.pop()!r}" if phrases else "no keyword"
            raise InputError(
                f"Every training record of {label} has {shared}. Import "
                "keywords, or name a lexicon for these reports with --set keywords.lexicon=FILE."
            )
        dataset.labelled("val")
    asked = recipe.findings.lexicon or recipe.findings.choose_by == "findings"
    if asked and traits.writes and not covers(label_scheme(dataset, recipe), dataset):
        raise InputError(
            f"The lexicon finds too little in {label} to learn from or choose by. `eyescribe "
            "dataset stats` lists the clauses that it does not read. Add their findings to a "
            "lexicon, and name it with --set findings.lexicon=FILE."
        )

    training = scored(dataset, recipe, "train")
    scored(dataset, recipe, "val")
    used = {entry.row for entry in learned(dataset, recipe, "train")}
    for part, rows in dataset.parts:
        if used.isdisjoint(rows):
            raise InputError(
                f"{part.manifest.label} has no training record that {recipe.name} can learn from. "
                "Leave it out, or import it with labels and without `--split test`."
            )
    # A model that decides findings takes blood flow where there is some.
    if traits.reads_flow and not (traits.decides or any(entry.flow for entry in training)):
        raise InputError(
            f"No training record of {label} has blood flow. Import it in columns oa_psv … pca_ri, "
            "or use --set model.flow=false."
        )
    return dataset


def folds_of(
    dataset: Dataset, recipe: Recipe, folds: int, include_test: bool = False
) -> list[tuple[Recipe, Dataset]]:
    """Each fold's recipe, with the dataset as it sees it. A stated test split is left out."""
    if not 2 <= folds <= MAX_FOLDS:
        raise InputError(f"--folds takes a number from 2 to {MAX_FOLDS}.")
    if recipe.split.folds:
        raise InputError("Give the number of folds with --folds, and leave split.fold out.")
    include_test = include_test or not any(stated_test(part) for part, _ in dataset.parts)
    recipe = vary(recipe, {"split.include_test": include_test})
    recipes = [vary(recipe, {"split.folds": folds, "split.fold": n + 1}) for n in range(folds)]
    parts = [(own, for_training(dataset, own)) for own in recipes]
    for own, view in parts:
        scored(view, own, "test")
    return parts


def label_scheme(dataset: Dataset, recipe: Recipe) -> LabelScheme:
    if dataset.scheme:
        return dataset.scheme
    training = [e for e in replace(dataset, lexicon=None).entries if e.split == "train"]
    lexicon = (
        load_lexicon(recipe.findings.lexicon, dataset.lexicons) if recipe.traits.writes else None
    )
    return LabelScheme.of(training, dataset.manifest.language, lexicon, unlearned(dataset, recipe))


def min_patients(dataset: Dataset, recipe: Recipe) -> int:
    return 1 if dataset.keeps_rare else recipe.train.min_patients


def unlearned(dataset: Dataset, recipe: Recipe) -> set[str]:
    """The keywords that too few patients have. All splits count, as a rare disease is no name."""
    entries = dataset.as_stored().entries
    return rare_keywords(entries, dataset.manifest.language, min_patients(dataset, recipe))


def one_sided(dataset: Dataset) -> set[str]:
    """The labels that no training record is known to lack, where several cohorts are learned.

    Only the camera would tell such a label's records from the rest.
    """
    cohorts, lacking = cohorts_of(dataset), Counter[str]()
    training = [e for e in dataset.entries if e.split == "train" and e.row in cohorts]
    for entry in training:
        lacking.update(cohorts[entry.row].assessed.difference(entry.keywords))
    declared = {n for s in dataset.scheme.declared for n in s.levels} if dataset.scheme else set()
    return {k for e in training for k in e.keywords if not (lacking[k] or k in declared)}


def covers(scheme: LabelScheme, dataset: Dataset, unreported: bool = False) -> bool:
    """Whether enough records have a label, and not all the same, to learn and choose by them."""
    records = dataset.labelled if unreported else dataset.reported
    training, validation = (
        [frozenset(scheme.labelled(entry).keywords) for entry in records(split)]
        for split in ("train", "val")
    )
    enough = sum(map(bool, training)) >= MIN_LABELLED * len(training)
    return enough and len(set(training)) > 1 and any(validation)


def scored(dataset: Dataset, recipe: Recipe, split: Split) -> list[Entry]:
    """The records that have what the recipe's model predicts."""
    return dataset.reported(split) if recipe.traits.writes else dataset.labelled(split)


def learned(dataset: Dataset, recipe: Recipe, split: Split) -> list[Entry]:
    """The records that some part of the model can learn from. A findings head needs no report."""
    return dataset.labelled(split) if recipe.traits.decides else scored(dataset, recipe, split)


def is_split_by_record(dataset: Dataset) -> bool:
    """Whether the splits were drawn by record, as in the papers, and so may share patients."""
    return bool(dataset.resplit or dataset.manifest.split_by_record) and not dataset.assigned


def seen_rows(dataset: Dataset, split: Split, trained_on: Dataset) -> frozenset[int]:
    """The split's rows that share a patient or a picture with what training saw.

    For a test, that includes the validation split, by which an epoch was chosen.
    """
    used = ("train",) if split == "val" else ("train", "val")
    known = [entry for entry in trained_on.entries if entry.split in used]
    pictures = {picture for entry in known for picture in trained_on.pictures[entry.row]}
    shown = [e for e in dataset.entries if not pictures.isdisjoint(dataset.pictures[e.row])]
    # Only a picture can show that a patient of another source is one whom training saw.
    sources = {entry.patient.source for entry in known}
    seen = {entry.patient for entry in shown if entry.patient.source not in sources}
    seen |= with_known_ids(dataset, known, trained_on)
    by_patient = (entry for entry in dataset.entries if entry.patient in seen)
    return frozenset(entry.row for entry in (*shown, *by_patient) if entry.split == split)


def with_known_ids(dataset: Dataset, known: Sequence[Entry], theirs: Dataset) -> set[Patient]:
    """The dataset's patients whose ids are among those of `known`, which are records of `theirs`.

    Where either has never said whose ids it has, an equal id may be the same patient, and counts.
    """
    # A record's id, such as 1.jpg, means nothing in another dataset.
    related = dataset.manifest.name == theirs.manifest.name
    roster = dataset.roster(entry.patient for entry in known if entry.patient_id or related)
    is_unsure = None in (dataset.manifest.source, theirs.manifest.source)
    find = roster.in_any_source if is_unsure else roster.find
    return {patient for patient in {entry.patient for entry in dataset.entries} if find(patient)}


def left_out(dataset: Dataset, split: Split) -> list[str]:
    """A sentence that counts the records that are not scored, if there are any."""
    records = sum(entry.split == split for entry in dataset.entries)
    sentence = (
        f"{len(dataset.seen)} of the {records} {split} records were left out of the scores, "
        "because training saw their patient or their picture."
    )
    return [sentence] if dataset.seen else []


def with_whole_reports(recipe: Recipe, dataset: Dataset) -> Recipe:
    """Raises text.max_length to fit the longest training report and its end."""
    if recipe.text.cut or not recipe.traits.decodes:
        return recipe
    split = replace(dataset.manifest.tokenizer, keep=recipe.text.keep).split
    lengths = {entry.id: len(split(entry.report)) + 1 for entry in dataset.reported("train")}
    longest = max(lengths, key=lengths.__getitem__)
    if lengths[longest] <= recipe.text.max_length:
        return recipe
    if lengths[longest] > MAX_FITTED_TOKENS:
        raise InputError(
            f"The report of {longest} has over {MAX_FITTED_TOKENS} tokens, and would slow all "
            f"training. Shorten it, or add --set text.max_length={lengths[longest]}."
        )
    return vary(recipe, {"text.max_length": lengths[longest]})


def sample(entries: Sequence[Entry], most: int, seed: int) -> list[Entry]:
    """A random choice, in the same order."""
    chosen = random.Random(seed).sample(range(len(entries)), min(most, len(entries)))
    return [entries[n] for n in sorted(chosen)]


def resplit_for(dataset: Dataset, recipe: Recipe) -> Dataset:
    split = recipe.split
    if split.folds and split.fold:
        dataset = with_fold(dataset, split.folds, split.fold, split.seed, split.include_test)
    elif split.random:
        dataset = replace(dataset, resplit=(split.seed, split.shares))
    return _thinned(dataset, split.training_share) if split.training_share < 1 else dataset


def _thinned(dataset: Dataset, share: float) -> Dataset:
    """With this share of each part's training patients. A larger share has those of a smaller."""
    unused = set(dataset.unused)
    for _, rows in dataset.parts:
        training = [e for e in dataset.entries if e.split == "train" and e.row in rows]
        patients = [*dict.fromkeys(entry.patient for entry in training)]
        random.Random(0).shuffle(patients)
        kept = set(patients[: math.ceil(share * len(patients))])
        unused |= {entry.row for entry in training if entry.patient not in kept}
    return replace(dataset, unused=frozenset(unused))
