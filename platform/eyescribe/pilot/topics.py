"""What clinicians made of each topic: which ones they correct, and the labels that they chose."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from eyescribe.inference.statements import choices_of
from eyescribe.pilot.events import TopicChoices
from eyescribe.pilot.history import History
from eyescribe_data.errors import InputError
from eyescribe_data.findings.notes import open_topic
from eyescribe_data.record import Eye
from eyescribe_data.statements.reading import StatementReader
from eyescribe_data.statements.template import Template


class Edit(NamedTuple):
    """A draft of statements, and what a clinician made of it."""

    model: str
    template: str
    eye: Eye | None
    draft: str
    final: str


@dataclass(frozen=True)
class TopicCorrections:
    model: str
    topic: str
    drafts: int
    """Those that stated it, or to which a clinician added it. Filling its blank is not counted."""
    corrected: int


def corrected_topics(history: History, edits: Iterable[Edit]) -> list[TopicCorrections]:
    """The topics that were ever corrected, by a choice or in the text, the most often first."""
    reader = cache(lambda name: StatementReader(history.template(name)))
    drafts, corrected = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for edit in edits:
        template = history.template(edit.template)
        before, after = (
            {template.topic_with(n).name: n for n in reader(edit.template)(text, edit.eye)}
            for text in (edit.draft, edit.final)
        )
        for topic in before.keys() | after.keys():
            if open_topic(topic, template.language or "en") not in edit.draft:
                drafts[edit.model, topic] += 1
                corrected[edit.model, topic] += before.get(topic) != after.get(topic)
    ranked = sorted(+corrected, key=lambda key: (-corrected[key], key))
    return [TopicCorrections(*key, drafts[key], corrected[key]) for key in ranked]


def chosen_labels(
    template: Template, choices: TopicChoices, eye: Eye | None, text: str
) -> list[str]:
    """The labels that the chosen statements stand for, unless they were edited out again."""
    with suppress(InputError):
        chosen = set(choices_of(choices, template, eye).values())
        kept = (n for n in StatementReader(template)(text, eye) if n in chosen)
        return sorted({label for n in kept for label in template.labels_in_when(n)})
    return []
