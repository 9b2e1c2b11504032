"""A model and its scores as they may leave the site: with no word or label of a few patients."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from eyescribe.evaluation.results import Evaluation
from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.predictor import EYE_WORDS
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.findings.blanks import BLANK
from eyescribe_data.findings.labels import rare_keywords
from eyescribe_data.findings.lexicon import Finding
from eyescribe_data.privacy.sharing import MIN_PATIENTS, common
from eyescribe_data.record import Entry, shown
from eyescribe_data.statements.paraphrases import words_of
from eyescribe_data.statements.template import name_key, renamed_parts

HIDDEN = "…"
Scores = TypeVar("Scores", bound=Evaluation)


def rare_labels(dataset: Dataset) -> set[str]:
    """The keywords, and the words in the user's columns, that only a few of its patients have."""
    entries = dataset.as_stored().entries

    def texts(entry: Entry) -> list[str]:
        return [shown(cell["text"]) for cell in entry.columns if cell["text"]]

    shared = common((entry.patient, texts(entry)) for entry in entries)
    cells = {text for entry in entries for text in texts(entry) if text not in shared}
    return rare_keywords(entries, dataset.manifest.language) | cells | {c.lower() for c in cells}


def shareable_scores(result: Scores, rare: set[str]) -> Scores:
    """The scores without single records, rare labels and small subgroups."""
    names = "|".join(map(re.escape, sorted((r for r in rare if r[2:]), key=len, reverse=True)))
    pattern = re.compile(rf"(?<!\w)(?:{names or '(?!)'})(?!\w)")
    groups = {name: own for name, own in result.groups.items() if own.patients >= MIN_PATIENTS}
    return replace(
        result,
        findings=[scores for scores in result.findings if scores.finding not in rare],
        urgent_misses=[],
        invented=[],
        disagreements=[],
        others={},
        warnings=[pattern.sub(HIDDEN, warning) for warning in result.warnings],
        groups={name: shareable_scores(own, rare) for name, own in groups.items()},
        group_tests=[test for test in result.group_tests if test.group in groups],
    )


def shareable_model(metadata: BundleMetadata, trained_on: Dataset | None) -> BundleMetadata:
    """The model's metadata with its rare words and keywords renamed.

    A withdrawal can make a word rare later, so the training data decides wherever it is stored.
    """
    if not trained_on:
        if metadata.min_patients < MIN_PATIENTS and not (
            metadata.from_elsewhere or metadata.synthetic
        ):
            raise InputError(
                f"The model may hold words of single patients, and {metadata.data_reference} is "
                "not stored here to tell which. Import that data again, or train a new model."
            )
        return metadata
    entries = trained_on.as_stored().entries
    metadata = _without_rare_keywords(_without_rare_wordings(metadata, entries), entries)
    split, known = metadata.tokenizer.split, metadata.keywords
    words = common((e.patient, split(" ".join([e.report, *e.keywords]))) for e in entries)
    told = [*(known.phrases if known else ()), *EYE_WORDS[metadata.language].values()]
    words |= {word for phrase in told for word in split(phrase)}
    vocabulary = [word if word in words else HIDDEN for word in metadata.vocabulary]
    return metadata.model_copy(update={"vocabulary": vocabulary, "min_patients": MIN_PATIENTS})


def _without_rare_wordings(metadata: BundleMetadata, entries: Sequence[Entry]) -> BundleMetadata:
    """Renames each text of its template that has a word of only a few patients' reports."""
    if not metadata.template:
        return metadata
    held = [(entry.patient, words_of(entry.report)) for entry in entries]
    rare = set[str]().union(*(words for _, words in held)) - common(held)
    # A label's own statement is renamed with the label.
    labels = {name_key(name) for name in metadata.findings}
    names: dict[str, str] = {}

    def name(text: str) -> str:
        if rare.isdisjoint(words_of(BLANK.sub(" ", text))) or name_key(text) in labels:
            return text
        return names.setdefault(text, f"rare wording {len(names) + 1}")

    template = metadata.template.renamed(name)
    examples = {n: text for n, text in metadata.examples.items() if rare.isdisjoint(words_of(text))}
    skill = {renamed_parts(topic, name): own for topic, own in metadata.skill.items()}
    return metadata.model_copy(update={"template": template, "examples": examples, "skill": skill})


def _without_rare_keywords(metadata: BundleMetadata, entries: Sequence[Entry]) -> BundleMetadata:
    known, scheme, language = metadata.keywords, metadata.labels, metadata.language
    phrases = known.phrases if known else []
    rare = rare_keywords(entries, language)
    if known and not (known.lexicon or (scheme and scheme.lexicon)):  # their patients have left
        gone = [e._replace(keywords=phrases) for e in entries[:1]]
        rare |= rare_keywords(gone, language) - {k for e in entries for k in e.keywords}
    # A scale's grades share their words, and their names decide what each output stands for.
    rare -= {name for scale in scheme.scales(phrases) for name in scale.levels} if scheme else set()
    names = {old: f"rare label {number}" for number, old in enumerate(sorted(rare), 1)}
    if known:
        known = known.model_copy(update={"phrases": [names.get(p, p) for p in phrases]})
    if scheme and scheme.lexicon:
        findings = tuple(
            Finding.model_validate({language: [names[old]], "urgent": finding.urgent})
            if (old := finding.name(language) or "") in names
            else finding
            for finding in scheme.lexicon.findings
        )
        lexicon = scheme.lexicon.model_copy(update={"findings": findings})
        scheme = type(scheme)(language=language, lexicon=lexicon, grades=scheme.grades)
    template = metadata.template and metadata.template.renamed(lambda text: names.get(text, text))
    skill = {names.get(topic, topic): own for topic, own in metadata.skill.items()}
    own = {"keywords": known, "labels": scheme, "template": template, "skill": skill}
    return metadata.model_copy(update=own)
