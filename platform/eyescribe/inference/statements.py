"""From a model's probabilities to a draft that is made of statements. It needs no torch."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from eyescribe.inference.bundle import BundleMetadata
from eyescribe.inference.prediction import Decision, StatementProbability
from eyescribe_data.errors import InputError, nearest, shortened
from eyescribe_data.findings.blanks import with_eye
from eyescribe_data.findings.labels import without_opposites
from eyescribe_data.findings.notes import Doubt
from eyescribe_data.record import EYES, Eye, Flow
from eyescribe_data.statements.composition import Choices, Composer, Judgement, Selection
from eyescribe_data.statements.labels import LabelledStatements
from eyescribe_data.statements.layout import draft_of, written_out
from eyescribe_data.statements.meaning import meaning_of
from eyescribe_data.statements.template import Template, name_key

DIGITS = 4
_ARTERIES = {
    "cra": ("retinal", "cra", "视网膜"),
    "oa": ("ophthalmic", "眼动脉"),
    "pca": ("ciliary", "pca", "睫状"),
}

Chosen = Mapping[str, str | None]
"""A clinician's choices: by a topic's name the text of a statement, or nothing to leave it out."""


@dataclass(frozen=True)
class Composition:
    """All that one record's draft is made from, besides the template. A pilot stores it."""

    probabilities: tuple[float, ...]
    judged: frozenset[int]
    assessed: tuple[str, ...]
    selection: Selection
    doubt: Doubt | None = None

    def amended(self, template: Template, choices: Choices) -> "Composition":
        return replace(self, selection=Composer(template).amend(self.selection, choices))

    def draft(self, template: Template, eye: Eye | None) -> str:
        return draft_of(template, self.selection, eye, self.assessed, self.doubt)

    def statements(self, template: Template, eye: Eye | None) -> list[StatementProbability]:
        return [
            StatementProbability(
                topic=template.topic_with(n).name,
                text=with_eye(statement.text, eye),
                probability=self.probabilities[n],
                stated=n in self.selection.stated,
                basis="image" if n in self.judged else "routine",
                offered=n in self.selection.offered,
                urgent=statement.urgent,
            )
            for n, statement in enumerate(template.statements)
        ]


class Composed(NamedTuple):
    composition: Composition
    findings: list[str]
    """The labels that its draft states."""


class StatementWriter:
    """Puts a model's drafts together from the statements of its template."""

    def __init__(self, metadata: BundleMetadata) -> None:
        assert metadata.template and metadata.labels
        self.metadata, self.template, self.scheme = metadata, metadata.template, metadata.labels
        self.phrases = metadata.findings
        self.linked = LabelledStatements(self.template, self.scheme, self.phrases)
        self.composer = Composer(self.template)

    def compose(
        self,
        decision: Decision,
        flow: Flow | None,
        findings: Sequence[str] | None = None,
        choices: Choices | None = None,
        may_clear: bool = True,
        doubt: Doubt | None = None,
    ) -> Composed:
        """The model's own draft, amended by a clinician's `findings` and `choices`, if any.

        Unless it `may_clear` the record, the draft calls it healthy only if the clinician does.
        """
        chances = dict(zip(self.phrases, decision.probabilities.tolist(), strict=True))
        # A finding goes before a label that says that all is well.
        decided = sorted(decision.keywords, key=lambda k: (meaning_of(k).is_normal, -chances[k]))
        judged, unmeasured = self._judged(flow), self._unmeasured(flow)
        barred = self.linked.barred(decided) | unmeasured
        probabilities = decision.statements.tolist()
        judgement = Judgement(probabilities, self.metadata.pools, decision.found, judged, barred)
        required = (group for label in decided for group in self.linked.required(label))
        selection = self.composer.decide(judgement, required)
        left = [label for label in decided if self._stands_alone(label, selection, judged)]
        selection = replace(selection, findings=tuple(left))
        # What follows from a judged statement, as advice does, rests on the images too.
        judged |= selection.stated
        assessed = self._assessed(selection, judged)
        if not may_clear:
            is_suspect = doubt in ("unexplained", "unsure")
            gone = self.template.reassurances if is_suspect else self.template.all_clears
            selection = self.composer.amend(self.composer.without(selection, gone), {})
        if findings is not None:
            decided = self.scheme.statable(without_opposites(findings), self.phrases)
            selection = self._with_findings(selection, decided, probabilities)
        selection = self.composer.amend(selection, choices) if choices else selection
        rounded = tuple(round(chance, DIGITS) for chance in probabilities)
        stated = self.linked.labels_of(selection.stated, decided).union(selection.findings)
        return Composed(
            Composition(rounded, frozenset(judged), assessed, selection, doubt), sorted(stated)
        )

    def text(self, selection: Selection, eye: Eye | None) -> str:
        """What overlap is scored on: each blank holds what the department most often writes."""
        texts = {
            n: with_eye(self.metadata.examples.get(n, self.template.statements[n].text), eye)
            for n in selection.held
        }
        opening = with_eye(self.template.opening, eye or "right")
        return written_out(self.template, texts, opening, selection.findings)

    def _judged(self, flow: Flow | None) -> set[int]:
        """The statements of visible topics at which the model showed skill on validation.

        So do a label's statement, and the one description of a judged finding, unless validation
        had enough cases to show no skill.
        """
        judged = set()
        for n, statement in enumerate(self.template.statements):
            topic = self.template.topic_with(n)
            labels = self.linked.triggers[n] or self.linked.worded[n] & self.linked.known
            own = bool(labels or self.metadata.skill.get(self.template.full_name(n)))
            skill = self.metadata.skill.get(topic.name, own and not statement.is_normal)
            skill |= meaning_of(statement.text).is_measurement
            is_unknown_label = self.linked.triggers[n] == frozenset()
            if skill and topic.visible and not (topic.advice or is_unknown_label):
                judged.add(n)
        topics = {n: self.template.topic_with(n) for n in self.composer.inseparable_from(judged)}
        judged |= {
            n for n in topics if topics[n].visible and self.metadata.skill.get(topics[n].name, True)
        }
        return judged - self._unmeasured(flow)

    def _assessed(self, selection: Selection, judged: set[int]) -> tuple[str, ...]:
        """The topics that it states, and those whose absence from the draft it has decided."""
        template, names = self.template, []
        parts = zip(template.topics, template.members, template.anchors, strict=True)
        for topic, members, anchors in parts:
            is_decided = self.metadata.skill.get(topic.name) and judged.issuperset(members)
            is_due = not (topic.advice or (topic.about and anchors.isdisjoint(selection.held)))
            measures = all(meaning_of(one.text).is_measurement for one in topic.statements)
            if is_due and not measures and (is_decided or selection.stated.intersection(members)):
                names.append(topic.name)
        return tuple(names)

    def _unmeasured(self, flow: Flow | None) -> set[int]:
        """The statements on blood flow whose artery has no reading, for a model that reads flow."""
        measured = {
            name.partition("_")[0] for name, value in (flow or {}).items() if value is not None
        }
        unmeasured = set()
        for n, statement in enumerate(self.template.statements):
            if self.metadata.flow and self.template.topic_with(n).flow:
                text = statement.text.lower()
                named = {k for k, words in _ARTERIES.items() if any(w in text for w in words)}
                unmeasured |= {n} if not measured or named - measured else set()
        return unmeasured

    def _stands_alone(self, label: str, selection: Selection, judged: Collection[int]) -> bool:
        """Whether a decided finding was kept out by another's statement, and must be named."""
        own = self.linked.stating(label)
        topics = (self.template.topic_with(n) for n in own if n in judged)
        is_free = any(not topic.about for topic in topics) and not meaning_of(label).is_normal
        return is_free and selection.held.isdisjoint(own)

    def _with_findings(
        self, selection: Selection, wanted: Sequence[str], chances: Sequence[float]
    ) -> Selection:
        """The selection, changed as little as it takes to state just these findings.

        A label that only described a finding which is taken out goes with it.
        """
        barred = self.linked.barred(wanted)
        descriptions = [n for n in selection.stated if self.template.topic_with(n).about]
        described = self.linked.labels_of(descriptions, wanted)
        selection = self.composer.without(replace(selection, findings=()), barred)
        for label in wanted:
            for group in self.linked.required(label):
                able = [n for n in group if n not in barred]
                if able and selection.stated.isdisjoint(able):
                    best = max(able, key=chances.__getitem__)
                    selection = self.composer.amend(selection, {self.template.topic_of[best]: best})
        selection = self.composer.amend(self.composer.without(selection, barred), {})
        stated = self.linked.labels_of(selection.stated, wanted) | described
        return replace(selection, findings=tuple(name for name in wanted if name not in stated))


def choices_of(chosen: Chosen | None, template: Template | None, eye: Eye | None) -> Choices:
    """A clinician's choices by their numbers in the template. Refuses any that it lacks."""
    if not chosen:
        return {}
    if not template:
        raise InputError("This model has no statements to choose from. Leave them out.")
    topics = {name_key(topic.name): n for n, topic in enumerate(template.topics)}
    choices: dict[int, int | None] = {}
    for name, text in chosen.items():
        if (topic := topics.get(name_key(name))) is None:
            hint = nearest(name, [topic.name for topic in template.topics])
            raise InputError(f"The model has no topic {shortened(name)}. {hint}")
        texts = {n: template.statements[n].text for n in template.members[topic]}
        # A choice outlives a change of the eye. Its own eye's wording comes last, and so wins.
        sides = None, *EYES, eye
        numbers = {name_key(with_eye(t, side)): n for side in sides for n, t in texts.items()}
        if text and name_key(text) not in numbers:
            hint = nearest(text, texts.values())
            raise InputError(f"The topic {name} has no statement {shortened(text)}. {hint}")
        choices[topic] = numbers[name_key(text)] if text else None
    return choices


def parse_chosen(text: str) -> Chosen:
    """A form's field of choices, which is JSON such as {"disc": "The disc is pale"}."""
    try:
        chosen = json.loads(text or "{}")
    except (ValueError, RecursionError):
        chosen = None
    if not (isinstance(chosen, dict) and all(isinstance(v, str | None) for v in chosen.values())):
        raise InputError('statements must be JSON such as {"TOPIC": "STATEMENT"}.')
    return chosen
