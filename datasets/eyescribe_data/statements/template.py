"""A template: a department's topics and statements, as a file that a clinician can edit."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, Field, NonNegativeInt, StringConstraints, model_validator

from eyescribe_data.documents import Document, Fault, Section, parse_file
from eyescribe_data.errors import UNPRINTABLE, nearest
from eyescribe_data.statements.clauses import Start, kind_of
from eyescribe_data.statements.meaning import meaning_of
from eyescribe_data.text import Language

MAX_STATEMENTS, MAX_CHARACTERS, MAX_NAME = 1000, 500, 100

_LISTS = ("about", "when", "not_with", "written")
_HELP = """\
# A report template. Edit it, and train with --set findings.template=THIS_FILE.
# Drafts follow the order of the topics, and state at most one statement of each.
#
# Of a topic:
#   section     The heading that it stands under.
#   starts      It begins a new sentence, line or paragraph.
#   about       It describes one of these statements or topics, and is left out without them.
#   visible     false if images do not show it. It is then always left to the clinician.
#   flow        true if it needs blood-flow readings.
#   advice      true if it only follows from findings, by `when`. Otherwise it is left open.
# Of a statement:
#   text        What a draft says. In English, a capital begins a sentence.
#   written     How reports word it. To merge two statements, move one's wordings to the other.
#   when        It is stated whenever one of these statements, keywords or grades is.
#   not_with    It is never stated with these statements or topics.
#               Where two topics have the same text, write TOPIC = TEXT.
#   urgent      true puts a study that has it first on the worklist.
#   normal      Whether it says that nothing is wrong. By default its words decide.
#   records     How many training reports have it. This is only for your information.
"""


def _one_line(text: str) -> str:
    if "\n" in text or UNPRINTABLE.search(text):
        raise ValueError("write it on one line, without invisible signs")
    return text


def _without_brackets(name: str) -> str:
    if {*"[]"} & {*name}:
        raise ValueError("a topic's name cannot hold [ or ]")
    return name


Text = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=MAX_CHARACTERS + MAX_NAME + 3
    ),
    AfterValidator(_one_line),
]
Name = Annotated[Text, Field(max_length=MAX_NAME), AfterValidator(_without_brackets)]
Layout = Annotated[str, Field(max_length=MAX_NAME)]


class Statement(Section):
    text: Text
    records: NonNegativeInt = 0
    urgent: bool = False
    normal: bool | None = None
    when: tuple[Text, ...] = ()
    not_with: tuple[Text, ...] = ()
    written: tuple[Text, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        return _with_lists({"text": given} if isinstance(given, str) else given)

    @property
    def is_normal(self) -> bool:
        return meaning_of(self.text).is_normal if self.normal is None else self.normal


class Topic(Section):
    name: Name
    section: Layout = ""
    starts: Start = "clause"
    about: tuple[Text, ...] = ()
    visible: bool = True
    flow: bool = False
    advice: bool = False
    statements: tuple[Statement, ...] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, given: Any) -> Any:
        return _with_lists(given)


def _with_lists(given: Any) -> Any:
    """A single name may stand for a list of one."""
    if not isinstance(given, dict):
        return given
    return {k: [v] if k in _LISTS and isinstance(v, str) else v for k, v in given.items()}


class Template(Document):
    """Statements are numbered through all its topics, in order."""

    language: Language | None = None
    opening: Layout = ""
    """What a report begins with, such as "[eye]. "."""
    full_stops: bool = True
    """Whether a line ends in a full stop."""
    topics: tuple[Topic, ...]

    @cached_property
    def statements(self) -> list[Statement]:
        return [statement for topic in self.topics for statement in topic.statements]

    @cached_property
    def topic_of(self) -> list[int]:
        """The number of each statement's topic."""
        return [n for n, topic in enumerate(self.topics) for _ in topic.statements]

    @cached_property
    def members(self) -> list[list[int]]:
        """The numbers of each topic's statements."""
        members: list[list[int]] = [[] for _ in self.topics]
        for statement, topic in enumerate(self.topic_of):
            members[topic].append(statement)
        return members

    @cached_property
    def anchors(self) -> list[frozenset[int]]:
        """For each topic, the statements that it is `about`."""
        return [self._all_named(topic.about, n) for n, topic in enumerate(self.topics)]

    @cached_property
    def causes(self) -> list[frozenset[int]]:
        """For each statement, those in its `when`."""
        pairs = zip(self.statements, self.topic_of, strict=True)
        return [self._all_named(statement.when, topic) for statement, topic in pairs]

    @cached_property
    def rivals(self) -> list[set[int]]:
        """For each statement, those that cannot be stated with it, of its own topic too."""
        rivals = [{*self.members[topic]} - {n} for n, topic in enumerate(self.topic_of)]
        for n, (statement, topic) in enumerate(zip(self.statements, self.topic_of, strict=True)):
            for other in self._all_named(statement.not_with, topic):
                rivals[n].add(other)
                rivals[other].add(n)
        return rivals

    @cached_property
    def reassurances(self) -> set[int]:
        """The impressions that say that something is not there, such as "No retinopathy"."""
        return {
            n
            for n, own in enumerate(self.statements)
            if own.is_normal and kind_of(self.topic_with(n).section, own.text) == "impression"
        }

    @cached_property
    def all_clears(self) -> set[int]:
        """The statements that deny no one finding, and so call the whole record healthy."""
        return {
            n
            for n in self.reassurances
            if self.reassurances.issuperset(self.members[self.topic_of[n]])
        }

    def topic_with(self, statement: int) -> Topic:
        return self.topics[self.topic_of[statement]]

    def full_name(self, statement: int) -> str:
        """A statement's text with its topic, since several topics may have that text."""
        return f"{self.topic_with(statement).name} = {self.statements[statement].text}"

    def labels_in_when(self, statement: int) -> list[str]:
        """The names in a statement's `when` that are no statements, and so must be labels."""
        topic = self.topic_of[statement]
        return [name for name in self.statements[statement].when if not self.named(name, topic)]

    def named(self, name: str, besides: int | None = None) -> frozenset[int]:
        """The statements that a text, a wording or a topic's name stands for, in other topics."""
        found = (index.get(name_key(name), ()) for index in self._indices)
        others = (frozenset(n for n in own if self.topic_of[n] != besides) for own in found)
        return next(filter(None, others), frozenset())

    def _all_named(self, names: Collection[str], besides: int) -> frozenset[int]:
        return frozenset().union(*(self.named(name, besides) for name in names))

    @cached_property
    def _indices(self) -> list[dict[str, list[int]]]:
        texts, topics, wordings = (defaultdict[str, list[int]](list) for _ in range(3))
        for n, (statement, topic) in enumerate(zip(self.statements, self.topic_of, strict=True)):
            texts[name_key(statement.text)].append(n)
            texts[name_key(self.full_name(n))].append(n)
            topics[name_key(self.topics[topic].name)].append(n)
            for wording in statement.written:
                wordings[name_key(wording)].append(n)
        return [texts, topics, wordings]

    def renamed(self, name: Callable[[str], str]) -> "Template":
        """The template with each of its names and wordings replaced, wherever it occurs."""

        def walk(value: Any, key: str = "") -> Any:
            if isinstance(value, dict):
                return {own: walk(part, own) for own, part in value.items()}
            if isinstance(value, tuple):
                return [walk(part, key) for part in value]
            return renamed_parts(value, name) if key in ("name", "text", *_LISTS) else value

        return Template.model_validate(walk(self.model_dump()))

    def with_topics(self, topics: Iterable[Topic]) -> "Template":
        """A new template, since a copy would keep what this one has worked out of its topics."""
        return Template(**self.model_dump(exclude={"topics"}), topics=tuple(topics))

    def settled(self) -> "Template":
        """The template with each `normal` written out, so no later word list changes it."""
        content = self.model_dump()
        own = (statement for topic in content["topics"] for statement in topic["statements"])
        for fields, statement in zip(own, self.statements, strict=True):
            fields["normal"] = statement.is_normal
        return Template.model_validate(content)

    def as_yaml(self) -> str:
        content = {"format_version": self.format_version}
        content |= self.model_dump(mode="json", exclude_defaults=True)
        return _HELP + yaml.safe_dump(content, allow_unicode=True, sort_keys=False, width=1000)


def name_key(name: str) -> str:
    """A name without the differences that mean nothing: capitals, spacing and a full stop."""
    return " ".join(name.casefold().split()).rstrip(".。")


def renamed_parts(text: str, name: Callable[[str], str]) -> str:
    """A text by its new name, or a statement's full name by those of its topic and its text."""
    return " = ".join(map(name, text.split(" = ", 1)))


def load_template(path: Path, language: Language, labels: Collection[str]) -> Template:
    """A user's template, for a dataset in this language that has these keywords and grades."""
    template = parse_file(Template, path, lambda own: _faults(own, language, labels))
    return template.model_copy(update={"language": language})


def _faults(template: Template, language: Language, labels: Collection[str]) -> Iterator[Fault]:
    if template.language not in (None, language):
        yield ("language",), f"it is in {template.language}, and the dataset in {language}"
    if not 0 < len(template.statements) <= MAX_STATEMENTS:
        yield ("topics",), f"a template has from 1 to {MAX_STATEMENTS:,} statements"
    names = [name_key(topic.name) for topic in template.topics]
    known = [*(t.name for t in template.topics), *(s.text for s in template.statements)]

    def unknown(name: str, more: Collection[str] = ()) -> str:
        kinds = "statement, topic, keyword or grade" if more else "statement or topic"
        return f"no other {kinds} is called {name}. {nearest(name, [*known, *more])}".rstrip(". ")

    for t, topic in enumerate(template.topics):
        if names[t] in names[:t]:
            yield ("topics", t, "name"), f"two topics are called {topic.name}. Rename one"
        for n, name in enumerate(topic.about):
            if not template.named(name, t):
                yield ("topics", t, "about", n), unknown(name)
        if t in _described_by(template, t):
            yield ("topics", t, "about"), "it is about a topic that is about it. Take one out"
        texts = [name_key(statement.text) for statement in topic.statements]
        for s, statement in enumerate(topic.statements):
            place = "topics", t, "statements", s
            if texts[s] in texts[:s]:
                yield place, f"{topic.name} has this statement twice. Keep one"
            for n, name in enumerate(statement.not_with):
                if not template.named(name):
                    yield (*place, "not_with", n), unknown(name)
            for n, name in enumerate(statement.when):
                if not template.named(name) and name_key(name) not in map(name_key, labels):
                    yield (*place, "when", n), unknown(name, labels)


def _described_by(template: Template, topic: int) -> set[int]:
    """The topics that this one is about, also through others."""
    found, waiting = set[int](), [topic]
    while waiting:
        new = {template.topic_of[n] for n in template.anchors[waiting.pop()]} - found
        found |= new
        waiting += new
    return found
