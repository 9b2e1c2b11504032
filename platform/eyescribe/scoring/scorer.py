"""Every score of several sets of reports for the same records, from a dataset or text files."""

import logging
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from eyescribe.scoring.bootstrap import Bootstrap, Estimates, Interval, few_patients
from eyescribe.scoring.findings import Clinical, ClinicalScorer, TrueFindings
from eyescribe.scoring.meteor import MeteorUnavailable, align, meteor_tally
from eyescribe.scoring.overlap import Pair, Tokenize, characters, distinct, overlap, tokenised
from eyescribe.scoring.statements import TrueStatements
from eyescribe_data.batches import with_progress
from eyescribe_data.dataset import Dataset
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.findings.lexicon import Lexicon, load_lexicon
from eyescribe_data.record import Entry, Split
from eyescribe_data.statements.discovery import find_template
from eyescribe_data.statements.template import Template
from eyescribe_data.text import Keep, Tokenizer

Key = TypeVar("Key", bound=Hashable)
Row = dict[str, float | None]

log = logging.getLogger(__name__)


class Tokens(NamedTuple):
    split: Tokenize
    description: str

    @classmethod
    def words(cls, tokenizer: Tokenizer) -> "Tokens":
        return cls(tokenizer.split, tokenizer.description)

    @classmethod
    def characters_of(cls, tokenizer: Tokenizer) -> "Tokens":
        def split(text: str) -> list[str]:
            return characters(" ".join(tokenizer.split(text)))

        return cls(split, "characters")


class Reports(NamedTuple):
    """A report for each record."""

    texts: tuple[str, ...]
    """What overlap is scored on."""
    drafts: tuple[str, ...]
    """What findings are read from. They differ only in having blanks, and the record's eye."""

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Reports":
        return cls(own := tuple(texts), own)


class Truth(NamedTuple):
    """What reports are scored against. Each field has an item for each record."""

    ids: Sequence[str]
    patients: Sequence[Hashable]
    reports: Sequence[str]
    """The true reports, whose findings count."""
    references: Sequence[Sequence[str]]
    """What overlap is measured against."""


@dataclass(frozen=True)
class Scored:
    reports: Sequence[str]
    pairs: list[Pair]
    rouge_l: np.ndarray
    """Each record's own ROUGE-L."""
    estimates: Estimates
    by_character: Estimates
    """Empty unless the reports are Chinese."""
    clinical: Clinical

    @property
    def row(self) -> Row:
        return row_of(self.estimates, distinct(self.pairs))

    @property
    def character_row(self) -> Row:
        return row_of(self.by_character, distinct(self.pairs))


def row_of(estimates: Estimates, different: float) -> Row:
    """METEOR is None, and never 0, where it is unavailable."""
    values: Row = {key: estimate.value for key, estimate in estimates.items()}
    return values | {"meteor": values.get("meteor"), "distinct": different}


def intervals_of(estimates: Estimates) -> dict[str, Interval | None]:
    return {key: estimate.interval for key, estimate in estimates.items()}


class Scorer:
    def __init__(
        self,
        truth: Truth,
        findings: TrueFindings,
        tokens: Tokens,
        character_tokens: Tokens | None = None,
        meteor: bool = True,
        punctuated: bool = True,
        aligned: dict[Pair, list[float]] | None = None,
        statements: TrueStatements | None = None,
    ) -> None:
        self.statements = statements if punctuated else None
        self.aligned = {} if aligned is None else aligned
        self.truth, self.meteor = truth, meteor
        self.tokens, self.character_tokens = tokens, character_tokens
        self.bootstrap = Bootstrap(truth.patients)
        self.clinical = ClinicalScorer(
            truth.ids, truth.reports, findings, self.bootstrap, punctuated
        )
        self.warnings = few_patients(self.bootstrap.patients)
        if len(truth.ids) == 1:
            self.warnings.append(
                "CIDEr weighs n-grams by their rarity in the set, so one report scores 0."
            )
        if not punctuated:
            self.warnings.append(
                "Findings and statements are not scored, because a model writes no punctuation, "
                "without which nothing shows where a denial ends. Train it with "
                "--set text.keep=all."
            )
        elif not self.clinical.applies:
            self.warnings.append(
                "The lexicon finds nothing in the true reports, so findings are not scored. "
                "Name one for them with --lexicon."
            )

    def score(self, sets: Mapping[Key, Reports]) -> dict[Key, Scored]:
        """Give all sets at once: Java is started for each call, and equal sets are scored once."""
        pairs = {
            reports: tokenised(reports.texts, self.truth.references, self.tokens.split)
            for reports in dict.fromkeys(sets.values())
        }
        aligned = self._align(pair for every in pairs.values() for pair in every)
        scored = {
            reports: self._score(reports, pairs[reports], aligned)
            for reports in with_progress(pairs, "Scoring and resampling")
        }
        return {key: scored[reports] for key, reports in sets.items()}

    def _align(self, pairs: Iterable[Pair]) -> dict[Pair, list[float]]:
        try:
            if self.meteor:
                if new := [pair for pair in pairs if pair not in self.aligned]:
                    log.info("Aligning for METEOR")
                    self.aligned |= align(new)
                return self.aligned
        except MeteorUnavailable as cause:
            self.warnings.append(f"METEOR is unavailable. {cause}")
        return {}

    def _score(
        self, reports: Reports, pairs: list[Pair], aligned: Mapping[Pair, list[float]]
    ) -> Scored:
        estimate, tallies = self.bootstrap.estimate, overlap(pairs)
        meteor = estimate(meteor_tally(pairs, aligned)) if aligned else {}
        clinical, by_character = self.clinical.score(reports.drafts), {}
        if tokens := self.character_tokens:
            # METEOR cuts Chinese into characters by itself, so it has one value for both.
            by_character = estimate(
                *overlap(tokenised(reports.texts, self.truth.references, tokens.split))
            )
            by_character |= meteor
        estimates = estimate(*tallies) | meteor | clinical.overall
        estimates |= estimate(self.statements.tally(reports.drafts)) if self.statements else {}
        return Scored(
            reports.drafts, pairs, tallies.rouge_l.counts[:, 0], estimates, by_character, clinical
        )


@dataclass(frozen=True)
class ScoringOptions:
    split: Split
    lexicon: Lexicon | LabelScheme
    """A scheme's true findings include the records' keywords and grades."""
    meteor: bool = True
    aligned: dict[Pair, list[float]] = field(default_factory=dict)
    """METEOR's alignments so far, so that subgroups and folds need no other start of Java."""
    template: Template | None = None
    """What statements are read by. `of` finds one, so that all models are read alike."""

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        split: Split,
        lexicon: str | None = None,
        meteor: bool = True,
        scheme: LabelScheme | None = None,
        template: Template | None = None,
    ) -> "ScoringOptions":
        """A model's own `scheme` is used unless a lexicon is named. `template` is a user's.

        A lexicon that cannot be used is refused now, and not after the predictions.
        """
        language = dataset.manifest.language
        own = scheme if scheme and scheme.lexicon and not lexicon else None
        loaded = (own and own.lexicon) or load_lexicon(lexicon)
        loaded.reader(language)
        if not (template and template.language == language):
            reported = [entry for entry in dataset.entries if entry.report]
            training = sorted((e for e in reported if e.split == "train"), key=lambda e: e.id)
            template = find_template(training or reported, language, loaded)
        return cls(split, own or loaded, meteor, template=template)

    def scorer(
        self, dataset: Dataset, keep: Keep, entries: Sequence[Entry], references: Sequence[str] = ()
    ) -> Scorer:
        """The scorer of a dataset's reports.

        In the dataset's words, so that models that keep the same characters are scored alike.
        """
        tokenizer = replace(dataset.manifest.tokenizer, keep=keep)
        reports = [entry.report for entry in entries]
        truth = Truth(
            ids=[entry.id for entry in entries],
            patients=[entry.patient for entry in entries],
            reports=reports,
            references=[[text] for text in references or reports],
        )
        language, words = tokenizer.language, Tokens.words(tokenizer)
        characters = Tokens.characters_of(tokenizer) if language == "zh" else None
        findings = TrueFindings.of(entries, self.lexicon, language)
        statements = TrueStatements(self.template, entries) if self.template else None
        scorer = Scorer(
            truth, findings, words, characters, self.meteor, keep == "all", self.aligned, statements
        )
        if unknown := sum(not entry.patient_id for entry in entries):
            scorer.warnings.append(
                f"{unknown} record(s) have no patient id and count as a patient each, so "
                "intervals may be too narrow."
            )
        if self.split == "train":
            scorer.warnings.append(
                "These are training records, and retrieval finds each one itself."
            )
        return scorer
