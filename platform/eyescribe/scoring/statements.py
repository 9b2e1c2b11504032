"""Whether drafts make the true reports' statements. Unlike a lexicon, it counts every clause."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from eyescribe.scoring.bootstrap import Tally, ratio
from eyescribe.scoring.findings import Match
from eyescribe_data.record import Entry, Eye
from eyescribe_data.statements.meaning import meaning_of
from eyescribe_data.statements.reading import StatementReader
from eyescribe_data.statements.template import Template


class Claims(NamedTuple):
    """What one text says."""

    statements: frozenset[int]
    others: frozenset[Hashable]
    """The meanings of its clauses that the template lacks."""


@dataclass(frozen=True)
class TopicScores:
    topic: str
    true: int
    stated: int
    right: int
    contradicted: int
    """The drafts whose statement cannot hold with one of the true report's."""


@dataclass(frozen=True)
class Disagreement:
    """A record that one measure finds right, and the other wrong."""

    id: str
    wrong_by: Literal["statements", "lexicon"]
    draft: str
    true: str


class TrueStatements:
    """What some records' reports state, and the reader that checks drafts against it."""

    def __init__(self, template: Template, entries: Sequence[Entry]) -> None:
        self.template, self.entries = template, entries
        self.reader, self.claims = StatementReader(template), cache(self._claims)
        self.true = self._of([entry.report for entry in entries])

    def _claims(self, text: str, eye: Eye | None) -> Claims:
        read = [
            (clause.meaning, number)
            for clause, number in self.reader.clauses(text, eye)
            if not clause.meaning.is_measurement
        ]
        statements = frozenset(number for _, number in read if number is not None)
        return Claims(statements, frozenset(own for own, number in read if number is None))

    def _of(self, texts: Sequence[str]) -> list[Claims]:
        return [self.claims(text, e.eye) for text, e in zip(texts, self.entries, strict=True)]

    def tally(self, drafts: Sequence[str]) -> Tally:
        counts = []
        for own, true in zip(self._of(drafts), self.true, strict=True):
            right = len(own.statements & true.statements) + len(own.others & true.others)
            counts.append([right, sum(map(len, own)), sum(map(len, true))])
        return Tally(np.array(counts), _formula)

    def scores(self, drafts: Sequence[str]) -> dict[str, float]:
        """The statement scores without intervals, which is quick enough for every epoch."""
        scores = _formula(self.tally(drafts).counts.sum(axis=0)[:, None])
        return {key: float(np.nan_to_num(values[0])) for key, values in scores.items()}

    def by_topic(self, drafts: Sequence[str]) -> list[TopicScores]:
        """The counts of each topic that is true or stated, the commonest first."""
        counts, topic_of = [Counter[int]() for _ in range(4)], self.template.topic_of
        for (own, _), (true, _) in zip(self._of(drafts), self.true, strict=True):
            parts = true, own, own & true, [n for n, _ in self._conflicts(own, true)]
            for count, part in zip(counts, parts, strict=True):
                count.update({topic_of[n] for n in part})
        return [
            TopicScores(self.template.topics[topic].name, *(count[topic] for count in counts))
            for topic in sorted(counts[0] | counts[1], key=lambda n: (-counts[0][n], n))
        ]

    def urgent_misses(self, drafts: Sequence[str]) -> list[tuple[str, str]]:
        """Pairs of a record's id and an urgent statement that its draft misses."""
        statements, topic_of, misses = self.template.statements, self.template.topic_of, []
        for entry, own, true in zip(self.entries, self._of(drafts), self.true, strict=True):
            raised = {topic_of[n] for n in own.statements if statements[n].urgent}
            missed = (n for n in sorted(true.statements) if topic_of[n] not in raised)
            misses += [(entry.id, statements[n].text) for n in missed if statements[n].urgent]
        return misses

    def disagreements(self, drafts: Sequence[str], matches: Sequence[Match]) -> list[Disagreement]:
        """The records whose findings are right and a statement is contradicted, or the reverse."""
        texts, found = [statement.text for statement in self.template.statements], []
        records = zip(self.entries, self._of(drafts), self.true, matches, strict=True)
        for entry, (own, _), (true, _), match in records:
            conflicts = self._conflicts(own, true)
            if conflicts and not (match.missed or match.added):
                found.append(
                    Disagreement(entry.id, "statements", *(texts[n] for n in conflicts[0]))
                )
            elif (match.missed or match.added) and not conflicts:
                sides = (", ".join(sorted(names)) for names in (match.added, match.missed))
                found.append(Disagreement(entry.id, "lexicon", *sides))
        return found

    def _conflicts(self, own: frozenset[int], true: frozenset[int]) -> list[tuple[int, int]]:
        """Pairs of a draft's statement and a true one that contradicts it, false all-clears first.

        Of two findings, one that only says more than the other does not contradict it.
        """
        statements, clears, others = self.template.statements, [], []
        for n in sorted(own - true):
            for m in sorted(self.template.rivals[n] & true):
                ours, theirs = ({*meaning_of(statements[k].text).marks} for k in (n, m))
                if statements[n].is_normal and not statements[m].is_normal:
                    clears.append((n, m))
                elif statements[m].is_normal > statements[n].is_normal or (
                    ours - theirs and theirs - ours and not statements[n].is_normal
                ):
                    others.append((n, m))
        return clears + others


def _formula(sums: np.ndarray) -> dict[str, np.ndarray]:
    right, stated, true = sums
    return {
        "statement_precision": right / np.maximum(stated, 1),
        "statement_recall": right / np.maximum(true, 1),
        "statement_f1": ratio(2 * right, np.maximum(stated + true, 1)),
    }
