"""Writing statements out as a text, in their template's layout."""

import re
from collections.abc import Mapping, Sequence

from eyescribe_data.findings.blanks import blank, heading, with_eye
from eyescribe_data.findings.notes import open_topic, scope_note
from eyescribe_data.findings.wording import impression
from eyescribe_data.record import Eye
from eyescribe_data.statements.clauses import Start
from eyescribe_data.statements.composition import Selection
from eyescribe_data.statements.template import Template

_BREAKS: dict[Start, str] = {"line": "\n", "paragraph": "\n\n"}
_CONJUNCTION = re.compile(r"^(?:(?:with|accompanied by|but|though|although|albeit) |但是?)")


def draft_of(
    template: Template, selection: Selection, eye: Eye | None, assessed: Sequence[str]
) -> str:
    """The text that a clinician gets: with blanks, and with a line on what was assessed."""
    assert template.language
    language, texts = template.language, {}
    for n in selection.held:
        name = template.topics[template.topic_of[n]].name
        text = template.statements[n].text
        left_open = (
            open_topic(name, language) if name != blank("history", language)[1:-1] else f"[{name}]"
        )
        texts[n] = with_eye(text, eye) if n in selection.stated else left_open
    opening = with_eye(template.opening, eye) or (heading(eye, language) if eye else "")
    body = written_out(template, texts, opening, selection.findings)
    return f"{body}\n{scope_note(listed(template, assessed), language)}".strip()


def listed(template: Template, assessed: Sequence[str]) -> list[str]:
    """The assessed topics that a draft names. A description goes under the name of its finding."""
    descriptions = {
        template.topics[template.topic_of[n]].name
        for effect, causes in enumerate(template.causes)
        for n in causes
        if not (topic := template.topics[template.topic_of[effect]]).advice
        and topic.name in assessed
        and causes.issuperset(template.members[template.topic_of[n]])
    }
    descriptions |= {
        topic.name
        for topic, anchors in zip(template.topics, template.anchors, strict=True)
        if any(template.topics[template.topic_of[n]].name in assessed for n in anchors)
    }
    return [name for name in assessed if name not in descriptions]


def written_out(
    template: Template, texts: Mapping[int, str], opening: str, findings: Sequence[str] = ()
) -> str:
    """These statements' texts in the template's layout."""
    assert template.language
    is_chinese = template.language == "zh"
    comma, stop, space = ("，", "。", "") if is_chinese else (", ", ".", " ")
    last_stop = stop * template.full_stops
    firsts = {topic.section: topic for topic in reversed(template.topics)}
    body, section = "", None
    for number in sorted(texts):
        topic, text = template.topics[template.topic_of[number]], texts[number].rstrip(".。")
        starts, lead = topic.starts, ""
        if topic.section and starts == "sentence" and text[0].islower():  # an item of a list
            starts = "clause"
        if topic.section != section and (topic.section or section):
            starts = max(firsts[topic.section].starts, "sentence", key=_size)
            lead = topic.section + space * (topic.section[-1:] not in ("", "\n"))
        elif starts == "clause" and re.match(
            r"[A-Z](?:[a-z]| [a-z])", template.statements[number].text
        ):
            starts = "sentence"
        if not lead and (starts != "clause" or not body):
            text = _capitalised(_CONJUNCTION.sub("", text))
        if body:
            body += (
                last_stop + _BREAKS[starts]
                if starts in _BREAKS
                else comma
                if starts == "clause"
                else stop + space
            )
        body, section = body + lead + text, topic.section
    body += last_stop * bool(body)
    if findings:
        body += (space if template.full_stops else "\n") * bool(body) + impression(
            findings, template.language
        )
    return (_capitalised(opening) + body).strip()


def _size(starts: Start) -> int:
    return ("clause", "sentence", "line", "paragraph").index(starts)


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
