"""Gathering statements into topics, and putting those in the order in which reports have them."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, combinations
from statistics import fmean

from eyescribe_data.statements.clauses import Clause
from eyescribe_data.statements.paraphrases import Paraphrases, Use

SAME_SUBJECT, SAME_LESION, RELATED = 0.8, 0.7, 0.35
"""Likenesses of terms. Statements that are only related must also be seen to exclude each other."""
OVERLAP = 0.2
"""Rivals are together in at most this share of the rarer one's reports, or of what chance gives."""
ENOUGH_TO_TELL = 3
"""Two statements are seen to exclude each other only if chance would join them this often."""
LEADING = 0.2
"""A statement that begins this share of its sentences is one that others can describe."""
OPTIONAL = 0.5
"""A finding in at most this share of the reports is one whose descriptions come and go with it."""


@dataclass(eq=False)
class Rivals:
    """The statements of one topic."""

    statements: list[Paraphrases]
    about: list[Paraphrases] = field(default_factory=list)

    @cached_property
    def reports(self) -> frozenset[int]:
        return frozenset().union(*(statement.reports for statement in self.statements))

    @cached_property
    def uses(self) -> list[Use]:
        return [use for statement in self.statements for use in statement.uses]

    @cached_property
    def places(self) -> dict[int, int]:
        """By report, the place of its first clause there."""
        return {use.report: use.place for use in sorted(self.uses, key=lambda use: -use.place)}

    @property
    def commonest(self) -> Clause:
        return max(self.statements, key=lambda statement: len(statement.reports)).typical

    @property
    def section(self) -> str:
        return self.statements[0].section


class Subjects:
    """How alike statements are in what they are about. A term counts more the fewer have it."""

    def __init__(self, statements: Sequence[Paraphrases]) -> None:
        counts = Counter(term for statement in statements for term in self._terms(statement))
        self._weights = {term: math.log(1 + len(statements) / n) for term, n in counts.items()}

    @staticmethod
    def _terms(statement: Paraphrases) -> frozenset[str]:
        """A form's heading, such as "Lens:", is what its statements are about."""
        clause = statement.typical
        has_subject = statement.section and clause.kind == "finding"
        return clause.meaning.terms | ({statement.section} if has_subject else set())

    def likeness(self, one: Paraphrases, other: Paraphrases) -> float:
        ours, theirs = self._terms(one), self._terms(other)
        if not (shared := ours & theirs):
            return 0
        both, first, second = (
            math.fsum(self._weights.get(term, 1) for term in terms)
            for terms in (shared, ours, theirs)
        )
        return both / math.sqrt(first * second)


def find_topics(statements: Sequence[Paraphrases], reports: int, least: int) -> list[Rivals]:
    """The topics in their order. One that describes a finding follows it, and is `about` it."""
    subjects = Subjects(statements)
    leading = [statement for statement in statements if _leads(statement)]
    heads = _gathered(leading, subjects, lambda use: use.report, reports)
    heads = [part for topic in heads for part in _with_second(topic, least)]
    head_of = {statement: topic for topic in heads for statement in topic.statements}
    rest = [statement for statement in statements if statement not in leading]
    statements = [*head_of, *rest]

    # Each other clause describes the nearest leading one before it, in its sentence.
    owners = {use[:2]: statement for statement in statements for use in statement.uses}
    described: dict[tuple[int, int], tuple[int, Paraphrases]] = {}
    uses = sorted((use for own in statements for use in own.uses), key=lambda use: use[:2])
    latest: dict[int, tuple[int, Paraphrases]] = {}
    for use in uses:
        if (owner := owners[use[:2]]) in head_of:
            latest[use.report] = use.place, owner
        elif (lead := latest.get(use.report)) and lead[0] >= (use.follows or 0):
            described[use[:2]] = lead

    def passage(use: Use) -> Hashable:
        return use.report, described.get(use[:2], [None])[0]

    details = []
    for family in _gathered(rest, subjects, passage, reports):
        leads = {use[:2]: described[use[:2]][1] for use in family.uses if use[:2] in described}
        details += _by_finding(family, leads, head_of, reports, least)
    every = [*heads, *details]
    free = _merged([topic for topic in every if not topic.about], subjects, reports)
    topics = [*free, *(topic for topic in every if topic.about)]
    return _ordered(_with_subjects(topics, owners), reports)


def _leads(statement: Paraphrases) -> bool:
    clause = statement.typical
    share = fmean(use.clause.may_lead for use in statement.uses)
    return share >= LEADING or clause.kind != "finding"


def _gathered(
    statements: Sequence[Paraphrases],
    subjects: Subjects,
    occasion: Callable[[Use], Hashable],
    reports: int,
) -> list[Rivals]:
    return _merged([Rivals([one]) for one in statements], subjects, reports, occasion)


def _merged(
    topics: Sequence[Rivals],
    subjects: Subjects,
    reports: int,
    occasion: Callable[[Use], Hashable] = lambda use: use.report,
) -> list[Rivals]:
    """Joins topics of one subject that are not stated on the same occasion, the likest first."""
    topic_of = {statement: topic for topic in topics for statement in topic.statements}
    occasions = {topic: {*map(occasion, topic.uses)} for topic in topics}
    alike = {
        (one, other): share
        for one, other in combinations(topic_of, 2)
        if (one.section, one.typical.kind) == (other.section, other.typical.kind)
        and (share := one.typical.kind == "advice" or subjects.likeness(one, other))
    }

    def likeness(first: Rivals, second: Rivals) -> float:
        pairs = [(one, other) for one in first.statements for other in second.statements]
        weights = [len(one.reports) * len(other.reports) for one, other in pairs]
        return fmean([alike.get(pair) or alike.get(pair[::-1], 0) for pair in pairs], weights)

    for one, other in sorted(alike, key=lambda pair: -alike[pair]):
        if alike[one, other] < RELATED or (first := topic_of[one]) is (second := topic_of[other]):
            continue
        ours, theirs = occasions[first], occasions[second]
        together, by_chance = len(ours & theirs), len(ours) * len(theirs) / reports
        share, (a, b) = likeness(first, second), (first.commonest, second.commonest)
        apart = together <= OVERLAP * min(len(ours), len(theirs))
        if a.is_lesion and b.is_lesion:  # one kind of lesion is one topic, however many there are
            kinds = {(own.meaning.qualities, own.meaning.last) for own in (a, b)}
            are_rivals = len(kinds) == 1 and share >= SAME_LESION
        elif a.kind == "impression" or a.is_lesion or b.is_lesion:
            are_rivals = apart and share >= SAME_SUBJECT
        else:
            excluded = by_chance >= ENOUGH_TO_TELL and together <= OVERLAP * by_chance
            are_rivals = apart and (share >= SAME_SUBJECT or (share >= RELATED and excluded))
        if are_rivals:
            joined = Rivals(first.statements + second.statements)
            topic_of |= dict.fromkeys(joined.statements, joined)
            occasions[joined] = ours | theirs
    return list(dict.fromkeys(topic_of.values()))


def _with_second(topic: Rivals, least: int) -> list[Rivals]:
    """The topic, and another for a second lesion of its kind if reports often have one."""

    def parts(is_first: bool) -> list[Paraphrases]:
        own = (
            one.of(use for use in one.uses if (use.place == topic.places[use.report]) == is_first)
            for one in topic.statements
        )
        return [one for one in own if one.is_shared_by(least)]

    if not topic.commonest.is_lesion:
        return [topic]
    first = Rivals(parts(True))
    second = Rivals(parts(False), first.statements)
    is_usual = first.statements and len(second.reports) >= OVERLAP * len(topic.reports)
    return [first, second] if is_usual else [topic]


def _by_finding(
    family: Rivals,
    leads: dict[tuple[int, int], Paraphrases],
    head_of: dict[Paraphrases, Rivals],
    reports: int,
    least: int,
) -> list[Rivals]:
    """A topic for each finding that these clauses describe, as "the margin" is of each nodule.

    They stay one topic if they only follow what most reports have, and once in each.
    """
    described = defaultdict(set)
    for (report, _), lead in leads.items():
        described[report].add(head_of[lead])
    repeated = sum(len(heads) > 1 for heads in described.values())
    counts = Counter(leads.values())
    heads = {
        head: [one for one in head.statements if counts[one] >= min(least, len(one.reports) / 4)]
        for head in map(head_of.__getitem__, counts)
    }
    kinds = Counter((head_of[lead], lead.typical.meaning.is_normal) for lead in leads.values())
    usual = (
        Rivals([one for one in head.statements if one.typical.meaning.is_normal == is_normal])
        for (head, is_normal), count in kinds.items()
        if count >= OVERLAP * len(leads)
    )
    is_optional = len(leads) > len(family.uses) / 2 and all(
        len(finding.reports) <= OPTIONAL * reports for finding in usual
    )
    if not is_optional and repeated < max(least, 0.02 * len(family.reports)):
        return [family]
    topics = []
    for about in heads.values():
        parts = (
            statement.of(use for use in statement.uses if leads.get(use[:2]) in about)
            for statement in family.statements
        )
        if kept := [part for part in parts if part.is_shared_by(least)]:
            topics.append(Rivals(kept, about))
    return topics


def _with_subjects(
    topics: list[Rivals], owners: dict[tuple[int, int], Paraphrases]
) -> list[Rivals]:
    """A statement such as "the edges are blurred" becomes a description of the clause before it.

    It is dropped if that differs from report to report, since a draft would misplace it.
    """

    def hangs(one: Paraphrases, topic: Rivals) -> bool:
        clause = one.typical
        return not (topic.about or clause.meaning.has_subject or clause.heading or _leads(one))

    kept = [Rivals([s for s in t.statements if not hangs(s, t)], t.about) for t in topics]
    kept = [topic for topic in kept if topic.statements]
    topic_of = {statement: topic for topic in kept for statement in topic.statements}
    for topic in topics:
        hanging = Rivals([one for one in topic.statements if hangs(one, topic)])
        before = [owners.get((use.report, use.place - 1)) for use in hanging.uses]
        usual = Counter(topic_of[one] for one in before if one and one in topic_of).most_common(1)
        if usual and usual[0][1] > len(before) / 2:
            hanging.about = [one for one in usual[0][0].statements if one in before]
            kept.append(hanging)
    return kept


def _ordered(topics: Sequence[Rivals], reports: int) -> list[Rivals]:
    """Sections stay whole, and each finding is followed by its descriptions."""
    topic_of = {statement: topic for topic in topics for statement in topic.statements}
    details = defaultdict(list)
    for topic in topics:
        # What describes a part that every report has takes its own place among the others.
        is_bound = topic.about and (
            len(Rivals(topic.about).reports) <= OPTIONAL * reports
            or not topic.commonest.meaning.has_subject
        )
        details[topic_of[topic.about[0]] if is_bound else None].append(topic)
    sections = defaultdict(list)
    for topic in _in_order(details[None]):
        sections[topic.section].append(topic)
    wholes = {Rivals([s for t in own for s in t.statements]): own for own in sections.values()}

    def described(own: list[Rivals]) -> list[Rivals]:
        return [topic for head in own for topic in (head, *described(_in_order(details[head])))]

    return described([head for whole in _in_order(wholes) for head in wholes[whole]])


def _in_order(topics: Iterable[Rivals]) -> list[Rivals]:
    """Each, the commonest first, goes where the fewest reports have it otherwise."""
    placed: list[Rivals] = []
    middles: dict[Rivals, float] = {}
    for topic in sorted(topics, key=lambda topic: -len(topic.reports)):
        middles[topic] = fmean(topic.places.values())

        def lead(other: Rivals, own: Rivals = topic) -> float:
            shared = own.places.keys() & other.places.keys()
            votes = sum(1 if other.places[r] < own.places[r] else -1 for r in shared)
            return votes or math.copysign(0.01, middles[own] - middles[other])

        agreement = [0, *accumulate(map(lead, placed))]
        placed.insert(agreement.index(max(agreement)), topic)
    return placed
