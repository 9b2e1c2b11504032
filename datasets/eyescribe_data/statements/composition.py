"""Choosing a draft's statements so that they agree: for a model, and then for a clinician."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from eyescribe_data.statements.links import ALWAYS
from eyescribe_data.statements.meaning import meaning_of
from eyescribe_data.statements.template import Template

PRESENT, USUAL = 0.12, 0.25
"""A draft has a topic if the report is this likely to: if it is judged, and if it is left open."""
LIKELY = 0.4
"""Or this likely, if to have the topic at all is to state a finding."""
SHARE = 0.3
"""A finding is stated only in places that have this share of its probability."""
ACCOUNTS_FOR = 0.8
"""Causes in this share of a statement's reports are its description, and come and go with it."""

Choices = Mapping[int, int | None]
"""By topic, the statement that a clinician has chosen, or None to leave the topic out."""


@dataclass(frozen=True)
class Selection:
    """The statements of one draft."""

    stated: frozenset[int] = frozenset()
    offered: frozenset[int] = frozenset()
    """The usual wording of each topic that is left to the clinician."""
    findings: tuple[str, ...] = ()
    """Decided findings that no statement could state. The draft names them at its end."""

    @property
    def held(self) -> frozenset[int]:
        return self.stated | self.offered


@dataclass(frozen=True)
class Judgement:
    """What a model makes of each statement for one record."""

    probabilities: Sequence[float]
    pools: Sequence[Sequence[int]]
    """The groups of statements that word one finding."""
    found: Sequence[Sequence[int]]
    """Those of them that are above their thresholds, the furthest first."""
    judged: Collection[int]
    """The statements that it can judge. It only offers the others."""
    barred: Collection[int] = ()
    """Those that would state a finding which it has decided against."""


class Composer:
    """Selects a template's statements, so that no draft contradicts itself."""

    def __init__(self, template: Template) -> None:
        self.template, self.statements = template, template.statements
        self._effects = [
            [
                n
                for n, causes in enumerate(template.causes)
                if own in causes and not self._advises(n)
            ]
            for own in range(len(self.statements))
        ]

    def decide(self, judgement: Judgement, required: Iterable[Sequence[int]] = ()) -> Selection:
        """Findings come first, so that no reassuring statement keeps one out.

        `required` has, for each decided finding, the statements of which one should state it.
        """
        chances, selection, topics = judgement.probabilities, Selection(), self.template.topics
        for candidates in required:
            if selection.held.isdisjoint(candidates):
                ranked = sorted(candidates, key=lambda n: -chances[n])
                selection = self._with_first(selection, ranked, judgement, anchoring=True)

        free = [n for n, topic in enumerate(topics) if not (topic.about or topic.advice)]
        waiting = [n for n, topic in enumerate(topics) if topic.about and not topic.advice]
        while free:
            for finding in (own for own in judgement.found if selection.held.isdisjoint(own)):
                own = [
                    n
                    for n in finding
                    if self.template.topic_of[n] in free and self._may_raise(n, judgement)
                ]
                if own and sum(chances[n] for n in own) >= SHARE * sum(chances[n] for n in finding):
                    # Its topic gets a finding, which may be a likelier one of another degree.
                    topic = self.template.topic_of[max(own, key=chances.__getitem__)]
                    able = (
                        n for n in self.template.members[topic] if self._may_raise(n, judgement)
                    )
                    selection = self._with_first(
                        selection, sorted(able, key=lambda n: -chances[n]), judgement
                    )
            for topic in sorted(free, key=lambda topic: -self._chance(topic, chances)):
                selection = self._with_likeliest(selection, topic, judgement)
            free = [topic for topic in waiting if self.template.anchors[topic] & selection.held]
            waiting = [topic for topic in waiting if topic not in free]
        usual = [n for n, t in enumerate(topics) if t.advice and self._is_due(n, chances)]
        offered = {self._usual(self.template.members[topic])[0] for topic in usual}
        return self._advised(replace(selection, offered=selection.offered | offered))

    def amend(self, selection: Selection, choices: Choices) -> Selection:
        """The selection with a clinician's choices, and with what follows from those."""
        topic_of = self.template.topic_of
        for topic, choice in choices.items():
            if choice in selection.stated:
                continue
            new = self._closure(choice, selection.held, None, True) if choice is not None else set()
            members = self.template.members[topic]
            gone = {*members}.union(*(self.template.rivals[n] for n in new))
            selection = self._described(self.without(selection, gone - new, new), new)
            selection = replace(selection, offered=selection.offered - {*members})
        settled = {topic_of[n] for n in selection.stated if self._advises(n)} & choices.keys()
        return self._advised(selection, settled | {t for t, n in choices.items() if n is None})

    def without(
        self, selection: Selection, gone: Collection[int], added: Collection[int] = ()
    ) -> Selection:
        """The selection without these, or whatever implies, describes or follows from them."""
        before, held = selection.held, (selection.held - {*gone}) | {*added}
        while True:
            lost = before - held

            def falls(n: int, lost: frozenset[int] = lost, held: frozenset[int] = held) -> bool:
                anchors = self.template.anchors[self.template.topic_of[n]]
                causes = self._accounting(n)
                return bool(
                    (anchors and anchors.isdisjoint(held))
                    or (causes & lost and causes.isdisjoint(held))
                    or lost.intersection(self._effects[n])
                )

            if not (fallen := {n for n in held - {*added} if falls(n)}):
                offered = (selection.offered & held) - {*added}
                return self._reopened(
                    replace(selection, stated=held - offered, offered=offered), lost
                )
            held -= fallen

    def inseparable_from(self, findings: Collection[int]) -> set[int]:
        """The statements with which reports nearly always describe one of these."""
        found = {n for own in map(self._accounting, findings) if len(own) == 1 for n in own}
        for members, anchors in zip(self.template.members, self.template.anchors, strict=True):
            for n in members:
                suited = anchors - self.template.rivals[n]
                records = sum(self.statements[own].records for own in suited)
                if (
                    records
                    and self.statements[n].records >= ALWAYS * records
                    and suited <= found | {*findings}
                ):
                    found.add(n)
        return found

    def _reopened(self, selection: Selection, lost: Collection[int]) -> Selection:
        """A topic that has lost its statement is left open, if reports mostly call it normal."""
        for topic in sorted({self.template.topic_of[n] for n in lost}):
            members, own = self.template.members[topic], self.template.topics[topic]
            usual = self._usual(members)[0]
            is_free = selection.held.isdisjoint({usual, *self.template.rivals[usual]})
            if is_free and self.statements[usual].is_normal and not (own.about or own.advice):
                selection = replace(selection, offered=selection.offered | {usual})
        return selection

    def _is_one_finding(self, topic: int, judgement: Judgement) -> bool:
        members = self.template.members[topic]
        measures = all(meaning_of(self.statements[n].text).is_measurement for n in members)
        return measures or any({*members} <= {*own} for own in judgement.pools)

    def _may_raise(self, statement: int, judgement: Judgement) -> bool:
        """Whether a finding is put before the clinician as soon as it passes its threshold."""
        own = self.statements[statement]
        return not own.is_normal and (statement in judgement.judged or own.urgent)

    def _with_likeliest(self, selection: Selection, topic: int, judgement: Judgement) -> Selection:
        chances, members = judgement.probabilities, self.template.members[topic]
        fitting = [n for n in members if self._fits(n, selection, judgement)]
        anchors = self.template.anchors[topic]
        given = min(1, sum(chances[n] for n in anchors)) if anchors else 1
        # A topic that no training report has is there because the user wants it.
        is_wanted = not any(self.statements[n].records or n in judgement.judged for n in members)
        is_judged = any(n in judgement.judged for n in fitting)
        least = (
            LIKELY if self._is_one_finding(topic, judgement) else PRESENT if is_judged else USUAL
        )
        if sum(chances[n] for n in fitting) < least * given and not is_wanted:
            return selection
        if not is_judged:
            return self._with_first(selection, self._usual(fitting), judgement)
        # A finding's many wordings share its probability, and together may outweigh an all-clear.
        sides = [
            [n for n in fitting if self.statements[n].is_normal == own] for own in (False, True)
        ]
        likelier = max(sides, key=lambda side: sum(chances[n] for n in side))
        return self._with_first(selection, sorted(likelier, key=lambda n: -chances[n]), judgement)

    def _with_first(
        self,
        selection: Selection,
        ranked: Iterable[int],
        judgement: Judgement,
        anchoring: bool = False,
    ) -> Selection:
        """Adds the first of these that agrees with the selection. It is offered if not judged."""
        for statement in ranked:
            if new := self._fits(statement, selection, judgement, anchoring):
                if statement not in judgement.judged:
                    return replace(selection, offered=selection.offered | {statement})
                effects = {n for own in new for n in self._effects[own]}
                sure = {
                    n
                    for n in new
                    if n in judgement.judged or (n in effects and self._is_visible(n))
                }
                stated = selection.stated | sure
                return replace(selection, stated=stated, offered=(selection.offered | new) - stated)
        return selection

    def _fits(
        self, statement: int, selection: Selection, judgement: Judgement, anchoring: bool = False
    ) -> set[int]:
        """The statement and what comes with it, or nothing if any of that cannot be added."""
        held = selection.held
        if statement in held:
            return set()
        new = self._closure(statement, held, judgement, anchoring)
        clashes = any(self.template.rivals[n] & (held | new) or n in judgement.barred for n in new)
        return set() if clashes else new

    def _closure(
        self, statement: int, held: frozenset[int], judgement: Judgement | None, anchoring: bool
    ) -> set[int]:
        """The statement, what follows from it, its description and, if asked, its finding."""

        def best(candidates: Collection[int]) -> list[int]:
            if not judgement:
                return self._usual(candidates)[:1]
            able = (
                n
                for n in candidates
                if n not in judgement.barred and self.template.rivals[n].isdisjoint(held)
            )
            return sorted(able, key=lambda n: -judgement.probabilities[n])[:1]

        new, waiting = set[int](), [statement]
        while waiting:
            if (n := waiting.pop()) in new:
                continue
            new.add(n)
            anchors, causes = self.template.anchors[self.template.topic_of[n]], self._accounting(n)
            if anchors and anchors.isdisjoint(held | new):
                if not (anchoring and (anchor := best(anchors - self.template.rivals[n]))):
                    return new if judgement is None else set()
                waiting += anchor
            waiting += best(causes) if causes.isdisjoint(held | new) else []
            waiting += [
                effect for effect in self._effects[n] if effect not in held or not judgement
            ]
        return new

    def _described(self, selection: Selection, new: Collection[int]) -> Selection:
        """A finding that a clinician adds gets what always describes it. The rest is left open."""
        for topic, anchors in enumerate(self.template.anchors):
            members = self.template.members[topic]
            if (findings := anchors.intersection(new)) and selection.held.isdisjoint(members):
                free = [n for n in members if self.template.rivals[n].isdisjoint(selection.held)]
                counts = [self.statements[n].records for n in free]
                records = sum(self.statements[n].records for n in findings)
                if (
                    len(free) == 1
                    and counts[0] >= ACCOUNTS_FOR * records
                    and self._is_visible(free[0])
                ):
                    selection = replace(selection, stated=selection.stated | {*free})
                elif free and sum(counts) >= records / 2:
                    selection = replace(
                        selection, offered=selection.offered | {self._usual(free)[0]}
                    )
        return selection

    def _advised(self, selection: Selection, settled: Collection[int] = ()) -> Selection:
        """Advice is stated if just one follows from the findings, and from every urgent one."""
        stated, offered = {*selection.stated}, {*selection.offered}
        urgent = {n for n in stated if self.statements[n].urgent}
        for topic, members in enumerate(self.template.members):
            if not self.template.topics[topic].advice or topic in settled:
                continue
            had = selection.held.intersection(members)
            following = [n for n in members if self.template.causes[n] & selection.stated]
            if pressing := [n for n in following if self.template.causes[n] & urgent]:
                following = pressing
            stated, offered = stated - had, offered - had
            if len(following) == 1 and (pressing or not urgent):
                stated.add(following[0])
            elif following or had:
                offered.add(self._usual(following or members)[0])
        return replace(selection, stated=frozenset(stated), offered=frozenset(offered))

    def _accounting(self, statement: int) -> frozenset[int]:
        causes = self.template.causes[statement]
        share = sum(self.statements[n].records for n in causes)
        is_enough = share >= ACCOUNTS_FOR * self.statements[statement].records
        return causes if is_enough and not self._advises(statement) else frozenset()

    def _usual(self, statements: Iterable[int]) -> list[int]:
        return sorted(statements, key=lambda n: (-self.statements[n].records, n))

    def _chance(self, topic: int, chances: Sequence[float]) -> float:
        return sum(chances[n] for n in self.template.members[topic])

    def _is_due(self, topic: int, chances: Sequence[float]) -> bool:
        members = self.template.members[topic]
        is_users = not any(self.statements[n].records for n in members)
        return is_users or self._chance(topic, chances) >= USUAL

    def _advises(self, statement: int) -> bool:
        return self.template.topic_with(statement).advice

    def _is_visible(self, statement: int) -> bool:
        return self.template.topic_with(statement).visible
