"""What reports show of how statements go together: which follow, describe or exclude others."""

from collections.abc import Sequence
from itertools import combinations

from eyescribe_data.statements.clauses import Clause, is_seen_at
from eyescribe_data.statements.meaning import ALIKE
from eyescribe_data.statements.paraphrases import Paraphrases
from eyescribe_data.statements.topics import (
    ENOUGH_TO_TELL,
    OPTIONAL,
    RELATED,
    SAME_SUBJECT,
    Rivals,
    Subjects,
)

ALWAYS = 0.95
"""A statement that has another with it in this share of its reports always has."""
NEVER = 0.05
"""Two statements that are together this share as often as chance would have it never are."""
CHANCE, BOTH_WAYS = 1e-4, 0.01
"""A link that chance would give this often is none. One that holds both ways needs less proof."""


def with_synonyms_joined(statements: Sequence[Paraphrases]) -> list[Paraphrases]:
    """Joins the wordings that take turns as the one description of an impression.

    That shows "tethered" and "anchored" to be synonyms, which no list of words could.
    """
    joined = list(statements)
    for impression in (one for one in statements if one.typical.kind == "impression"):
        its = [one for one in joined if one.typical.kind == "finding" and _implies(one, impression)]
        for one, other in combinations(its, 2):
            first, second = one.typical.meaning, other.typical.meaning
            shared = len(first.terms & second.terms) / max(len(first.terms), len(second.terms), 1)
            if (
                first.marks == second.marks
                and shared >= ALIKE
                and one.typical.may_lead
                and one.reports.isdisjoint(other.reports)
                and len(one.reports | other.reports) >= ALWAYS * len(impression.reports)
                and {one, other} <= {*joined}
            ):
                joined[joined.index(one)] = one.of(one.uses + other.uses)
                joined.remove(other)
    return joined


def _implies(one: Paraphrases | Rivals, other: Paraphrases | Rivals) -> bool:
    return len(one.reports & other.reports) >= ALWAYS * len(one.reports)


def _repeats(one: Clause, other: Clause) -> bool:
    """Whether one is about all that the other is about, and finds it as healthy or as diseased."""
    fewer, more = sorted([one.meaning.terms, other.meaning.terms], key=len)
    is_alike = (one.kind, one.meaning.is_normal) == (other.kind, other.meaning.is_normal)
    have_subjects = one.meaning.has_subject and other.meaning.has_subject
    return is_alike and have_subjects and fewer <= more and not is_seen_at(one.text + other.text)


class Links:
    """The links between the statements of these topics."""

    def __init__(self, topics: Sequence[Rivals], reports: int) -> None:
        self.topics, self.reports = topics, reports
        self.topic_of = {statement: topic for topic in topics for statement in topic.statements}
        self.subjects = Subjects([*self.topic_of])

    def causes(self, statement: Paraphrases) -> list[Paraphrases]:
        """What an impression or a piece of advice always follows from."""
        kinds = {"impression": ["finding"], "advice": ["finding", "impression"]}
        kind, is_normal = statement.typical.kind, statement.typical.meaning.is_normal
        found = [
            other
            for other, topic in self.topic_of.items()
            if other.typical.kind in kinds.get(kind, ())
            and not topic.about
            and self._always_brings(other, statement)
            and (not other.typical.meaning.is_normal or other.typical.kind == "impression")
            and (kind == "advice" or not is_normal)
        ]
        # Advice follows from an impression, and so from its descriptions too.
        impressions = [other for other in found if other.typical.kind == "impression"]
        return [
            other
            for other in found
            if other in impressions or not any(_implies(other, one) for one in impressions)
        ]

    def about(self, topic: Rivals) -> list[Paraphrases]:
        """What a topic describes, also if it does so in a sentence of its own."""
        if topic.about or topic.statements[0].typical.kind != "finding":
            return topic.about
        for earlier in reversed(self.topics[: self.topics.index(topic)]):
            findings = [one for one in earlier.statements if not one.typical.meaning.is_normal]
            if findings and not earlier.about and self._always_brings(topic, Rivals(findings)):
                is_optional = len(Rivals(findings).reports) <= OPTIONAL * self.reports
                return findings if is_optional else []
        return []

    def contraries(self, statement: Paraphrases) -> list[Paraphrases]:
        """The statements of other topics that reports never have with this one.

        Of two findings, that counts only if they share their subject: else both may yet be true.
        Each pair is listed once, under the normal or the earlier one.
        """
        own, found = self.topic_of[statement], []
        is_normal = statement.typical.meaning.is_normal
        # A description may suit only some of the findings that its topic is about.
        found += [one for one in own.about if self._never(statement, one)]
        for number, topic in enumerate(self.topics):
            if topic is own or topic.statements[0].typical.kind == "advice":
                continue
            findings = [one for one in topic.statements if not one.typical.meaning.is_normal]
            alike = findings if is_normal else []
            if alike and not (topic.about or own.about) and self._never(statement, Rivals(alike)):
                found += alike
            elif is_normal:
                found += [one for one in findings if self._excludes(statement, one)]
            if number > self.topics.index(own):
                same = (s for s in topic.statements if s.typical.meaning.is_normal == is_normal)
                found += [one for one in same if self._excludes(statement, one)]
        return [*dict.fromkeys(found)]

    def _excludes(self, one: Paraphrases, other: Paraphrases) -> bool:
        first, second = one.typical, other.typical
        likeness = self.subjects.likeness(one, other)
        denies = first.meaning.is_normal and not second.meaning.is_normal
        are_opposed = likeness >= SAME_SUBJECT and first.meaning.marks != second.meaning.marks
        if (self.topic_of[one].about and self.topic_of[other].about) or (
            first.is_lesion and second.is_lesion
        ):
            # Two lesions, and their descriptions, are about two things.
            return False
        # It is safe to withhold a repetition or a nearby all-clear, so that needs little proof.
        is_near = likeness >= RELATED / 2 and not self.topic_of[other].about
        if (
            are_opposed
            or _repeats(first, second)
            or (denies and first.kind == "impression")
            or (is_near and (denies or first.meaning.negates(second.meaning)))
        ):
            return one.reports.isdisjoint(other.reports) or self._never(one, other)
        if first.meaning.is_normal == second.meaning.is_normal and self.topic_of[one].about:
            return likeness >= ALIKE and self._never(one, other)
        return (likeness >= RELATED or (denies and not self.topic_of[other].about)) and self._never(
            one, other
        )

    def _always_brings(self, one: Paraphrases | Rivals, other: Paraphrases | Rivals) -> bool:
        by_chance = (len(other.reports) / self.reports) ** len(one.reports)
        return _implies(one, other) and by_chance <= (BOTH_WAYS if _implies(other, one) else CHANCE)

    def _never(self, one: Paraphrases, other: Paraphrases | Rivals) -> bool:
        by_chance = len(one.reports) * len(other.reports) / self.reports
        return by_chance >= ENOUGH_TO_TELL and len(one.reports & other.reports) <= NEVER * by_chance
