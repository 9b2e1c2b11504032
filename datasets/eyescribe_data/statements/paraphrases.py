"""Joining the clauses of many reports into statements: one for each thing that they say."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import NamedTuple

from eyescribe_data.findings.reader import Reader
from eyescribe_data.privacy.sharing import common
from eyescribe_data.statements.clauses import Clause, is_dependent, is_sentence, section_key
from eyescribe_data.statements.meaning import Meaning
from eyescribe_data.text import HAN

CONTAINED = 0.7
"""Two common wordings join only if one has all the other's terms, and they share this much."""
ECHO = 100
"""It is added to a wording's number of n-grams, so that the shortest does not always win."""
CANDIDATES = 300
"""Of wordings with the same marks, only this many of the commonest may lead a statement."""
SENTENCE_WEIGHT, DEPENDENT_WEIGHT = 4, 3
"""How much rather a statement is worded as a sentence, or a "with" clause, than as a fragment."""

_WORD = re.compile(rf"[^\W\u4e00-\u9fff]+|(?=({HAN.pattern}{{2}}))")


class Use(NamedTuple):
    """One clause of one report."""

    report: int
    place: int
    patient: Hashable
    clause: Clause
    follows: int | None
    """The place of the latest clause that may lead, which can be its own."""


@dataclass(eq=False)
class Paraphrases:
    """The clauses that make one statement."""

    uses: list[Use]
    shareable: frozenset[str]
    """The clause texts in which every word is one that several patients have."""

    @cached_property
    def reports(self) -> frozenset[int]:
        return frozenset(use.report for use in self.uses)

    @cached_property
    def patients(self) -> int:
        return len({use.patient for use in self.uses})

    @cached_property
    def typical(self) -> Clause:
        """The shareable clause that is most like the others. It gives the statement its text."""
        meanings = Counter(use.clause.meaning for use in self.uses)
        texts = Counter(use.clause.text for use in self.uses)
        central = {
            own: sum(count * other.likeness(own) ** 2 for other, count in meanings.items())
            for own in meanings
        }

        kind = mode(use.clause.kind for use in self.uses)
        grams = {text: _ngrams(text) for text in texts}
        counts = Counter[tuple[str, ...]]()
        for text, count in texts.items():
            counts.update(dict.fromkeys(grams[text], count))

        def rank(clause: Clause) -> tuple[bool, bool, float, int]:
            weight = DEPENDENT_WEIGHT if is_dependent(clause.text) else 1
            weight = SENTENCE_WEIGHT if is_sentence(clause.text) else weight
            own = grams[clause.text]
            echoed = sum(counts[gram] for gram in own) / (len(own) + ECHO)
            share = central[clause.meaning] * echoed * (weight if kind == "finding" else 1)
            return clause.text in self.shareable, clause.kind == kind, share, -len(clause.text)

        return max(dict.fromkeys(use.clause for use in self.uses), key=rank)

    @property
    def section(self) -> str:
        return section_key(self.uses[0].clause.heading)

    def is_shared_by(self, least: int) -> bool:
        return self.patients >= least and self.typical.text in self.shareable

    def wordings(self, least: int) -> list[str]:
        """Its text, and the commonest clause of each other meaning that enough patients have."""
        patients, texts = defaultdict(set), {self.typical.meaning: self.typical.text}
        for use in self.uses:
            patients[use.clause.meaning].add(use.patient)
        for clause, _ in Counter(use.clause for use in self.uses).most_common():
            if len(patients[clause.meaning]) >= least and clause.text in self.shareable:
                texts.setdefault(clause.meaning, clause.text)
        return list(texts.values())

    def of(self, uses: Iterable[Use]) -> "Paraphrases":
        return Paraphrases(list(uses), self.shareable)


def _ngrams(text: str) -> set[tuple[str, ...]]:
    tokens = re.findall(r"\[\w+\]|[a-z-]+|\S", text.lower())
    return {
        tuple(tokens[n : n + size]) for size in range(1, 5) for n in range(len(tokens) - size + 1)
    }


def words_of(text: str) -> set[str]:
    """What might be a name in a text: its words, or in Chinese each two characters in a row."""
    return {match[1] or match[0] for match in _WORD.finditer(text.lower())}


def join_paraphrases(uses: Sequence[Use], least: int, read: Reader) -> list[Paraphrases]:
    """The statements that at least `least` patients have, the commonest first."""
    words = {text: words_of(text) for text in {use.clause.text for use in uses}}
    shared = common(((use.patient, words[use.clause.text]) for use in uses), least)
    shareable = frozenset(text for text, own in words.items() if own <= shared)
    buckets: dict[Hashable, dict[Meaning, list[Use]]] = defaultdict(lambda: defaultdict(list))
    for use in uses:
        meaning = use.clause.meaning
        buckets[section_key(use.clause.heading), meaning.marks, meaning.last][meaning].append(use)
    found = [
        statement
        for bucket in buckets.values()
        for statement in _joined(
            [Paraphrases(own, shareable) for own in bucket.values()], least, read
        )
        if statement.is_shared_by(least)
    ]
    return sorted(found, key=lambda statement: -len(statement.reports))


def _joined(wordings: list[Paraphrases], least: int, read: Reader) -> list[Paraphrases]:
    """Each wording joins a commoner one that says the same, or else leads a statement."""
    meanings = {wording: wording.uses[0].clause.meaning for wording in wordings}
    able = [wording for wording in wordings if wording.typical.text in wording.shareable]
    able = sorted(able, key=lambda wording: -wording.patients)[:CANDIDATES]
    findings = {wording: read(wording.typical.written).keys() for wording in wordings}

    def likeness(wording: Paraphrases, leader: Paraphrases) -> float:
        own, theirs = meanings[wording], meanings[leader]
        if not (share := own.likeness(theirs)) or findings[wording] != findings[leader]:
            return 0
        contained = own.terms <= theirs.terms or own.terms >= theirs.terms
        return share if wording.patients < least or (contained and share >= CONTAINED) else 0

    support = {own: sum(w.patients * likeness(w, own) for w in wordings) for own in able}
    leaders: list[Paraphrases] = []
    for wording in sorted(able, key=lambda own: (-own.patients, -support[own])):
        if support[wording] > least / 2 and not any(likeness(wording, one) for one in leaders):
            leaders.append(wording)
    joined: dict[Paraphrases, list[Use]] = defaultdict(list)
    for wording in wordings if leaders else ():
        if likeness(wording, best := max(leaders, key=lambda one: likeness(wording, one))):
            joined[best] += wording.uses
    return [leader.of(own) for leader, own in joined.items()]
