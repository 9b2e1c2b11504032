"""Whether generated reports state the true reports' findings."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from eyescribe.scoring.bootstrap import (
    Bootstrap,
    Estimates,
    Interval,
    Tally,
    binomial_interval,
    f1_interval,
    ratio,
)
from eyescribe_data.findings.lexicon import Lexicon, Statements
from eyescribe_data.findings.reader import unsupported_claims
from eyescribe_data.text import Language


class Match(NamedTuple):
    """The names of one record's findings."""

    right: set[str]
    wrong_side: set[str]
    missed: set[str]
    added: set[str]

    @classmethod
    def of(cls, stated: Statements, true: Statements) -> "Match":
        """Sides count only where both reports name one."""
        both = stated.keys() & true.keys()
        wrong = {name for name in both if stated[name] and true[name] not in (stated[name], set())}
        return cls(both - wrong, wrong, true.keys() - both, stated.keys() - both)


@dataclass(frozen=True)
class FindingScores:
    finding: str
    urgent: bool
    true: int
    stated: int
    right: int
    wrong_side: int
    precision: float | None
    recall: float | None
    f1: float | None
    f1_interval: Interval | None


@dataclass(frozen=True)
class Miss:
    id: str
    finding: str
    how: Literal["not stated", "wrong side"]


@dataclass(frozen=True)
class Invention:
    id: str
    kind: str
    text: str


@dataclass(frozen=True)
class Clinical:
    matches: list[Match]
    overall: Estimates
    """Micro averages."""
    findings: list[FindingScores]
    urgent_misses: list[Miss]
    invented: list[Invention]


class ClinicalScorer:
    def __init__(
        self,
        ids: Sequence[str],
        true: Sequence[str],
        lexicon: Lexicon,
        language: Language,
        bootstrap: Bootstrap,
        readable: bool = True,
    ) -> None:
        """Reports without punctuation are not `readable`: a denial would reach to their end."""
        self.ids, self.true, self.bootstrap = ids, true, bootstrap
        self.read: Callable[[str], Statements] = cache(lexicon.reader(language))
        self.urgent = lexicon.urgent(language)
        self.applies = readable and any(map(self.read, true))
        """If not, the lexicon is for other reports, and its scores would be zeros."""

    def score(self, reports: Sequence[str]) -> Clinical:
        records = list(zip(self.ids, reports, self.true, strict=True))
        invented = [
            Invention(record, *claim)
            for record, report, true in records
            for claim in unsupported_claims(report, true)
        ]
        matches = [Match.of(self.read(report), self.read(true)) for _, report, true in records]
        if not self.applies:
            return Clinical(matches, {}, [], [], invented)

        names = {name for match in matches for part in match for name in part}
        findings = [self._finding(name, matches) for name in names]
        misses = [
            Miss(record, name, "not stated" if name in match.missed else "wrong side")
            for record, match in zip(self.ids, matches, strict=True)
            for name in sorted((match.missed | match.wrong_side) & self.urgent)
        ]
        overall = self.bootstrap.estimate(_tally(matches, names))
        return Clinical(
            matches,
            {f"finding_{key}": estimate for key, estimate in overall.items()},
            sorted(findings, key=lambda scores: (-scores.true, scores.finding)),
            misses,
            invented,
        )

    def _finding(self, name: str, matches: Sequence[Match]) -> FindingScores:
        tally = _tally(matches, {name})
        right, wrong_side, missed, added = tally.counts.sum(axis=0).tolist()
        scores = self.bootstrap.estimate(tally)
        return FindingScores(
            finding=name,
            urgent=name in self.urgent,
            true=right + wrong_side + missed,
            stated=right + wrong_side + added,
            right=right,
            wrong_side=wrong_side,
            precision=scores["precision"].value,
            recall=scores["recall"].value,
            f1=scores["f1"].value,
            f1_interval=scores["f1"].interval,
        )


def _tally(matches: Sequence[Match], names: Collection[str]) -> Tally:
    counts = [[len(part.intersection(names)) for part in match] for match in matches]
    return Tally(np.array(counts), _formula, _exact)


def _formula(sums: np.ndarray) -> dict[str, np.ndarray]:
    right, wrong_side, missed, added = sums
    stated, true = right + wrong_side + added, right + wrong_side + missed
    return {
        "precision": ratio(right, stated),
        "recall": ratio(right, true),
        "f1": ratio(2 * right, stated + true),
        "f1_any_side": ratio(2 * (right + wrong_side), stated + true),
    }


def _exact(sums: np.ndarray) -> dict[str, Interval | None]:
    right, wrong_side, missed, added = sums
    stated, true = right + wrong_side + added, right + wrong_side + missed
    return {
        "precision": binomial_interval(right, stated),
        "recall": binomial_interval(right, true),
        "f1": f1_interval(right, stated, true),
        "f1_any_side": f1_interval(right + wrong_side, stated, true),
    }
