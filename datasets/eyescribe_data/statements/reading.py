"""Reading a report or a draft by a template: which of its statements each clause is."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from eyescribe_data.findings.blanks import masked
from eyescribe_data.record import Eye
from eyescribe_data.statements.clauses import Clause, clauses_of, heading_key, section_key
from eyescribe_data.statements.meaning import Meaning, meaning_of
from eyescribe_data.statements.template import Template


class ReadClause(NamedTuple):
    clause: Clause
    statement: int | None
    """None if the template cannot say it."""


class StatementReader:
    """Finds a template's statements in texts of its language."""

    def __init__(self, template: Template) -> None:
        assert template.language
        self.template, self.language = template, template.language
        self._headings = {heading_key(topic.section) for topic in template.topics}
        self._sections = [section_key(template.topics[t].section) for t in template.topic_of]
        self._wordings: dict[tuple[str, ...], list[tuple[Meaning, int]]] = defaultdict(list)
        for number, statement in enumerate(template.statements):
            wordings = [statement.text, *statement.written]
            meanings = {meaning_of(masked(wording, self.language)) for wording in wordings}
            # A user's text may have several clauses, and is then known by its first.
            meanings |= {first.meaning for first in clauses_of(statement.text, self.language)[:1]}
            for meaning in meanings:
                self._wordings[meaning.marks].append((meaning, number))
        self._candidates: dict[tuple[Meaning, str], dict[int, float]] = {}

    def __call__(self, report: str, eye: Eye | None = None) -> list[int]:
        """The statements that hold, at most one of each topic. A finding outweighs a denial."""
        held: dict[int, int] = {}
        statements = self.template.statements
        for _, number in self.clauses(report, eye):
            if number is not None:
                first = held.setdefault(topic := self.template.topic_of[number], number)
                if statements[first].is_normal and not statements[number].is_normal:
                    held[topic] = number
        return sorted(held.values())

    def clauses(self, report: str, eye: Eye | None = None) -> list[ReadClause]:
        read: list[ReadClause] = []
        earlier: list[int] = []
        for clause in clauses_of(report, self.language, self._headings, eye):
            if (key := (clause.meaning, section_key(clause.heading))) not in self._candidates:
                self._candidates[key] = self._likeliest(*key)
            number = self._in_context(self._candidates[key], earlier)
            read.append(ReadClause(clause, number))
            if number is not None:
                earlier.append(number)
            elif clause.may_lead:  # what follows describes something that the template lacks
                earlier = []
        return read

    def coverage(self, reports: Iterable[str]) -> float | None:
        """The share of these reports' clauses that the template can say."""
        said = [read.statement is not None for report in reports for read in self.clauses(report)]
        return sum(said) / len(said) if said else None

    def _likeliest(self, meaning: Meaning, section: str) -> dict[int, float]:
        """The statements that a clause may be, each with its likeness, the likest first."""
        alike = [(meaning.likeness(own), n) for own, n in self._wordings.get(meaning.marks, ())]
        alike = sorted(((share, n) for share, n in alike if share), key=lambda x: (-x[0], x[1]))
        here = [(share, n) for share, n in alike if self._sections[n] == section]
        elsewhere = [(share, n) for share, n in alike if not (section and self._sections[n])]
        candidates: dict[int, float] = {}
        for share, number in here or elsewhere:
            candidates.setdefault(number, share)
        return candidates

    def _in_context(self, candidates: dict[int, float], earlier: list[int]) -> int | None:
        """Of statements that are worded alike, that which describes the latest finding."""
        anchors = {n: self.template.anchors[self.template.topic_of[n]] for n in candidates}
        best = max(candidates.values(), default=0)
        likest = [n for n, share in candidates.items() if share == best]
        if any(anchors[n] for n in likest):
            for before in reversed(earlier):
                if fitting := [n for n in candidates if before in anchors[n]]:
                    return fitting[0]
        return next((n for n in likest if not anchors[n] or not likest[1:]), None)
