"""How a template's statements state a model's labels: its findings, keywords and grades."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.findings.wording import IMPRESSION
from eyescribe_data.statements.layout import impression_place
from eyescribe_data.statements.meaning import meaning_of
from eyescribe_data.statements.template import MAX_NAME, Statement, Template, Topic, name_key

RARE, USUAL = 0.005, 0.6
"""A finding is in between these shares of as many reports as have the commonest topic."""


class LabelledStatements:
    """Which labels each statement stands for. `known` are those that a model decides."""

    def __init__(self, template: Template, scheme: LabelScheme, known: Collection[str]) -> None:
        self.template, self.known = template, frozenset(known)
        by_key = {name_key(name): {name} for name in known}
        for scale in scheme.scales(known):
            by_key.setdefault(name_key(scale.name), {*filter(None, scale.levels)})
        decided = self.known.union(*map(scheme.governed, scheme.declared)) if known else self.known

        def meant(name: str) -> set[str]:
            return by_key.get(name_key(scheme.finding_of(name) or name), set())

        self.triggers: list[frozenset[str] | None] = []
        """The labels in each statement's `when`, or None if the model decides it by itself."""
        self.worded: list[frozenset[str]] = []
        """The findings that a lexicon reads in its text."""
        for n, statement in enumerate(template.statements):
            names = template.labels_in_when(n)
            if not (names or scheme.lexicon):
                names = [name for name in (statement.text, *statement.written) if meant(name)]
            is_advice = template.topic_with(n).advice
            triggers = frozenset(label for name in names for label in meant(name))
            self.triggers.append(triggers if names and not is_advice else None)
            is_read = scheme.lexicon and not (names or is_advice)
            self.worded.append(frozenset(scheme.read(statement.text) if is_read else ()))
        self._decided = [own & decided for own in self.worded]

    def stating(self, label: str) -> list[int]:
        pairs = enumerate(zip(self.triggers, self.worded, strict=True))
        return [n for n, (triggers, worded) in pairs if label in (triggers or worded)]

    def required(self, label: str) -> list[list[int]]:
        """Groups of statements of which one each must be in a draft that has this label."""
        by_topic: dict[int | None, list[int]] = {}
        for n in self.stating(label):
            topic = self.template.topic_of[n] if self.triggers[n] else None
            by_topic.setdefault(topic, []).append(n)
        return list(by_topic.values())

    def barred(self, labels: Collection[str]) -> set[int]:
        """The statements that cannot be in a draft that has just these labels."""
        return {
            n
            for n, (triggers, worded) in enumerate(zip(self.triggers, self._decided, strict=True))
            if not worded.issubset(labels) or (triggers is not None and triggers.isdisjoint(labels))
        }

    def labels_of(self, statements: Collection[int], decided: Collection[str]) -> set[str]:
        """What these statements state. One that several labels bring stands for the decided."""
        labels = set[str]()
        for n in statements:
            triggers = self.triggers[n] or frozenset()
            labels.update(self._decided[n], triggers.intersection(decided) or sorted(triggers)[:1])
        return labels


def with_labels(template: Template, scheme: LabelScheme, counts: Mapping[str, int]) -> Template:
    """The template with a statement for each of these labels that it could not state before.

    `counts` has the number of training records of each. A scale's grades make one topic.
    """
    linked, language = LabelledStatements(template, scheme, counts), scheme.language
    lexicon = scheme.lexicon or load_lexicon(None)
    urgent, read = lexicon.urgent(language), lexicon.reader(language)
    scales = {name: scale.name for scale in scheme.scales(counts) for name in scale.levels}
    groups: dict[str, list[str]] = {}
    for label in sorted(counts, key=lambda name: (-counts[name], name)):
        if not linked.stating(label):
            groups.setdefault(scales.get(label, label), []).append(label)
    findings = tuple(
        name for own in groups.values() for name in own if not meaning_of(name).is_normal
    )

    def statement(label: str) -> Statement:
        clears = meaning_of(label).is_normal and label not in scales
        return Statement(
            text=label,
            records=counts[label],
            urgent=not urgent.isdisjoint(read(label)),
            when=(label,),
            not_with=findings if clears else (),
        )

    topics = [*template.topics]
    place, section = impression_place(template)
    taken = {name_key(topic.name) for topic in topics}
    for name, own in groups.items():
        name = name.replace("[", "(").replace("]", ")")[: MAX_NAME - 20]
        name += f" ({IMPRESSION[language][:-1].lower()})" * (name_key(name) in taken)
        statements = tuple(map(statement, own))
        topics.insert(place, Topic(name=name, section=section, statements=statements))
        place += 1
    return _with_advice_linked(template.with_topics(topics), scheme, counts)


def _with_advice_linked(
    template: Template, scheme: LabelScheme, known: Collection[str]
) -> Template:
    """Advice that follows from a label follows from the statements that state it."""
    linked, topics = LabelledStatements(template, scheme, known), []
    for topic, members in zip(template.topics, template.members, strict=True):
        statements = []
        for n, own in zip(members, topic.statements, strict=True):
            labels = (scheme.finding_of(name) or name for name in template.labels_in_when(n))
            texts = [template.statements[s].text for name in labels for s in linked.stating(name)]
            when = tuple(dict.fromkeys([*own.when, *texts * topic.advice]))
            statements.append(own.model_copy(update={"when": when}))
        topics.append(topic.model_copy(update={"statements": tuple(statements)}))
    return template.with_topics(topics)


def pooled_findings(template: Template) -> list[list[int]]:
    """The abnormal statements, in groups that word one finding in several degrees or places.

    A rare finding is learned as such a group, since each of its wordings alone is too rare.
    """
    groups, statements = defaultdict(list), template.statements
    for n, statement in enumerate(statements):
        meaning, topic = meaning_of(statement.text), template.topic_with(n)
        is_decided = topic.visible and not (topic.advice or template.labels_in_when(n))
        if is_decided and not (statement.is_normal or meaning.is_measurement):
            groups[topic.section, meaning.finding].append(n)
    most = max(sum(statements[n].records for n in own) for own in template.members)
    return [
        own
        for own in groups.values()
        if RARE * most <= sum(statements[n].records for n in own) <= USUAL * most
    ]
