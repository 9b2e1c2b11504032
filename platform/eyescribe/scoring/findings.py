"""Whether generated reports state the true reports' findings."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from eyescribe.scoring.accuracy import Diagnoses, accuracy
from eyescribe.scoring.bootstrap import (
    Bootstrap,
    Estimates,
    Interval,
    Tally,
    binomial_interval,
    f1_interval,
    ratio,
)
from eyescribe_data.findings.blanks import heading, unsupported_claims
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.findings.lexicon import Lexicon
from eyescribe_data.findings.reader import StatedFindings
from eyescribe_data.findings.wording import impression
from eyescribe_data.record import EYES, Entry, Eye
from eyescribe_data.text import Language

ACCURACY = ("sensitivity", "specificity", "ppv", "npv", "auroc", "brier", "calibration_error")
NO_SIDE = 0.5
"""What a finding earns without the side that the true report gives it: as much as a guess would."""


class Match(NamedTuple):
    """The names of one record's findings."""

    right: set[str]
    no_side: set[str]
    wrong_side: set[str]
    missed: set[str]
    added: set[str]

    @classmethod
    def of(cls, stated: StatedFindings, true: StatedFindings, eye: Eye | None = None) -> "Match":
        """Match a draft's findings with the true ones.

        Of a record of one `eye`, a draft need not repeat what is true of the other.
        """
        match = cls(set(), set(), set(), set(), stated.keys() - true.keys())
        for name, sides in true.items():
            if eye and sides and eye not in sides:
                match.added.update([name] if stated.get(name, sides) != sides else [])
            elif name not in stated:
                match.missed.add(name)
            elif not sides or stated[name] in (sides, {eye}):
                match.right.add(name)
            else:
                (match.wrong_side if stated[name] else match.no_side).add(name)
        return match

    @classmethod
    def of_labels(cls, stated: frozenset[str], true: frozenset[str]) -> "Match":
        return cls({*stated & true}, set(), set(), {*true - stated}, {*stated - true})


@dataclass(frozen=True)
class FindingScores:
    finding: str
    urgent: bool
    true: int
    stated: int
    right: int
    no_side: int
    wrong_side: int
    precision: float | None
    recall: float | None
    f1: float | None
    f1_interval: Interval | None
    sensitivity: float | None
    """On any side, as are the rest."""
    specificity: float | None
    ppv: float | None
    npv: float | None
    auroc: float | None
    """This and the next two need probabilities."""
    brier: float | None
    calibration_error: float | None
    intervals: dict[str, Interval | None]
    """Of the scores from sensitivity on."""
    records: int
    """Those of which it is known whether they have it."""


@dataclass(frozen=True)
class Miss:
    id: str
    finding: str
    how: Literal["not stated", "wrong side"]

    @classmethod
    def of(cls, record: str, match: Match, urgent: Collection[str]) -> list["Miss"]:
        return [
            cls(record, name, "not stated" if name in match.missed else "wrong side")
            for name in sorted((match.missed | match.wrong_side).intersection(urgent))
        ]


@dataclass(frozen=True)
class Invention:
    id: str
    kind: str
    text: str


@dataclass(frozen=True)
class Clinical:
    matches: list[Match]
    overall: Estimates
    """Micro averages, and the macro-F1."""
    findings: list[FindingScores]
    urgent_misses: list[Miss]
    invented: list[Invention]


class TrueFindings:
    """What each of some records should have stated, and the reader that checks it."""

    def __init__(
        self,
        lexicon: Lexicon,
        language: Language,
        true: Sequence[StatedFindings],
        eyes: Sequence[Eye | None] = (),
    ) -> None:
        self.read: Callable[[str], StatedFindings] = cache(lexicon.reader(language))
        self.language, self.urgent = language, lexicon.urgent(language)
        self.true, self.eyes = true, eyes or [None] * len(true)

    @classmethod
    def of(
        cls, entries: Sequence[Entry], source: Lexicon | LabelScheme, language: Language
    ) -> "TrueFindings":
        """A lexicon reads the reports alone. A scheme adds the records' keywords and grades."""
        eyes = [entry.eye for entry in entries]
        if isinstance(source, Lexicon):
            read = cache(source.reader(language))
            return cls(source, language, [read(entry.report) for entry in entries], eyes)
        assert source.lexicon
        return cls(source.lexicon, language, [*map(source.truth, entries)], eyes)

    def match(self, reports: Sequence[str]) -> list[Match]:
        records = zip(reports, self.true, self.eyes, strict=True)
        matches = (Match.of(self.read(report), true, eye) for report, true, eye in records)
        alike: dict[tuple[frozenset[str], ...], Match] = {}  # five sets are 1 kB, even if empty
        return [alike.setdefault(tuple(map(frozenset, match)), match) for match in matches]

    def scores(self, reports: Sequence[str]) -> dict[str, float]:
        """The finding scores without intervals, which is quick enough for every epoch."""
        scores: dict[str, np.ndarray] = {}
        for counts, formula, _ in tallies(self.match(reports)):
            scores |= formula(counts.sum(axis=0)[:, None])
        return {key: float(np.nan_to_num(values[0])) for key, values in scores.items()}

    def best_blind(self) -> Callable[[Eye | None], str]:
        """The answer that scores best here without any image: a record's eye -> its text.

        It states the commonest findings, and where the eye is not given, the best side for all.
        """
        empty = self.match([""] * len(self.true))
        counts = Counter(name for match in empty for name in sorted(match.missed)).most_common()
        right = np.cumsum([0, *(count for _, count in counts)])
        most = np.argmax(right / (len(empty) * np.arange(len(right)) + max(right[-1], 1)))
        text = impression([name for name, _ in counts[:most]], self.language)
        sided = {eye: heading(eye, self.language) + text for eye in EYES}
        both = ("双眼：" if self.language == "zh" else "Both eyes. ") + text

        def answer(otherwise: str) -> Callable[[Eye | None], str]:
            return lambda eye: sided[eye] if eye else otherwise

        answers = map(answer, [text, *sided.values(), both])
        return max(answers, key=lambda own: self.scores([*map(own, self.eyes)])["finding_f1"])


class ClinicalScorer:
    def __init__(
        self,
        ids: Sequence[str],
        reports: Sequence[str],
        true: TrueFindings,
        bootstrap: Bootstrap,
        readable: bool = True,
    ) -> None:
        """Reports without punctuation are not `readable`: a denial would reach to their end."""
        self.ids, self.reports, self.true, self.bootstrap = ids, reports, true, bootstrap
        self.applies = readable and any(true.true)
        """If not, the lexicon is for other reports, and its scores would be zeros."""

    def score(self, reports: Sequence[str]) -> Clinical:
        invented = [
            Invention(record, *claim)
            for record, report, true in zip(self.ids, reports, self.reports, strict=True)
            for claim in unsupported_claims(report, true)
        ]
        matches = self.true.match(reports)
        if not self.applies:
            return Clinical(matches, {}, [], [], invented)

        urgent = self.true.urgent
        findings = [
            finding_scores(
                name, matches, name in urgent, self.bootstrap, diagnoses_of(name, matches)
            )
            for name in names_in(matches)
        ]
        misses = [
            miss
            for record, match in zip(self.ids, matches, strict=True)
            for miss in Miss.of(record, match, urgent)
        ]
        return Clinical(
            matches,
            self.bootstrap.estimate(*tallies(matches)),
            sorted(findings, key=lambda scores: (-scores.true, scores.finding)),
            misses,
            invented,
        )


def diagnoses_of(name: str, matches: Sequence[Match]) -> Diagnoses:
    parts = np.array([[name in part for part in match] for match in matches])
    found = parts[:, :3].any(axis=1)
    return Diagnoses(np.ones_like(found), found | parts[:, 3], found | parts[:, 4], None)


def finding_scores(
    name: str, matches: Sequence[Match], urgent: bool, bootstrap: Bootstrap, diagnoses: Diagnoses
) -> FindingScores:
    tally = _micro_tally(matches, {name})
    right, no_side, wrong_side, *_ = tally.counts.sum(axis=0).tolist()
    scores, estimates = bootstrap.estimate(tally), accuracy(diagnoses, bootstrap)
    return FindingScores(
        finding=name,
        urgent=urgent,
        true=int(diagnoses.true.sum()),
        stated=int(diagnoses.stated.sum()),
        right=right,
        no_side=no_side,
        wrong_side=wrong_side,
        precision=scores["finding_precision"].value,
        recall=scores["finding_recall"].value,
        f1=scores["finding_f1"].value,
        f1_interval=scores["finding_f1"].interval,
        **{key: estimates[key].value if key in estimates else None for key in ACCURACY},
        intervals={key: estimate.interval for key, estimate in estimates.items()},
        records=int(diagnoses.known.sum()),
    )


def names_in(matches: Sequence[Match]) -> set[str]:
    return {name for match in matches for part in match for name in part}


def tallies(matches: Sequence[Match]) -> list[Tally]:
    return [_micro_tally(matches, names_in(matches)), _macro_tally(matches)]


def _micro_tally(matches: Sequence[Match], names: Collection[str]) -> Tally:
    counts = [[len(part.intersection(names)) for part in match] for match in matches]
    return Tally(np.array(counts), _formula, _exact)


def _totals(sums: np.ndarray) -> tuple[np.ndarray, ...]:
    """What was earned, found on any side, stated, and true."""
    right, no_side, wrong_side, missed, added = sums
    found = right + no_side + wrong_side
    return right + NO_SIDE * no_side, found, found + added, found + missed


def _formula(sums: np.ndarray) -> dict[str, np.ndarray]:
    earned, found, stated, true = _totals(sums)
    return {
        "finding_precision": ratio(earned, stated),
        "finding_recall": ratio(earned, true),
        "finding_f1": ratio(2 * earned, stated + true),
        "finding_f1_any_side": ratio(2 * found, stated + true),
    }


def _exact(sums: np.ndarray) -> dict[str, Interval | None]:
    earned, found, stated, true = map(float, _totals(sums))
    return {
        "finding_precision": binomial_interval(earned, stated),
        "finding_recall": binomial_interval(earned, true),
        "finding_f1": f1_interval(earned, stated, true),
        "finding_f1_any_side": f1_interval(found, stated, true),
    }


def _macro_tally(matches: Sequence[Match]) -> Tally:
    """The mean F1, on any side, of the findings that are true of some record."""
    names = sorted({name for match in matches for part in match[:-1] for name in part})
    columns = {name: number for number, name in enumerate(names)}
    counts = np.zeros((len(matches), 3, len(names)))  # found, missed and added
    for own, match in zip(counts, matches, strict=True):
        for kind, part in zip((0, 0, 0, 1, 2), match, strict=True):
            own[kind, [columns[name] for name in part if name in columns]] = 1
    return Tally(counts.reshape(len(matches), -1), _macro)


def _macro(sums: np.ndarray) -> dict[str, np.ndarray]:
    found, missed, added = np.split(sums, 3)
    f1 = 2 * found / np.maximum(2 * found + missed + added, 1)
    return {"finding_macro_f1": ratio(f1.sum(axis=0), (found + missed > 0).sum(axis=0))}
