"""Writing statements out as a text, in their template's layout."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eyescribe_data.findings.blanks import BLANK, heading, with_eye
from eyescribe_data.findings.notes import DOUBTS, Doubt, open_topic, scope_note
from eyescribe_data.findings.wording import IMPRESSION
from eyescribe_data.record import Eye
from eyescribe_data.statements.clauses import (
    Start,
    as_sentence,
    is_seen_at,
    is_sentence,
    larger,
    section_key,
)
from eyescribe_data.statements.composition import Selection
from eyescribe_data.statements.meaning import meaning_of
from eyescribe_data.statements.template import Template

_CAPITAL = re.compile(r"[A-Z](?:[a-z]| [a-z])")
"""A capital that begins an English sentence, and no abbreviation."""
_COMPOUND = re.compile(r",| but |^\[")
_CONTRAST = re.compile(r"^(?:but (?=with )|但是?(?=.*(?:模糊|不|欠)))")
_CONJUNCTION = re.compile(r"^(?:(?:with|accompanied by|but|though|although|albeit) |但是?)")


class _Item(NamedTuple):
    text: str
    """What is written, which may be a blank."""
    wording: str
    """The statement that it stands for, whose form decides how it joins the text."""
    section: str
    starts: Start
    describes: bool = False
    may_join: bool = False
    """It is a simple sentence that was found in reports. What a user wrote stays as written."""


def draft_of(
    template: Template,
    selection: Selection,
    eye: Eye | None,
    assessed: Sequence[str],
    doubt: Doubt | None = None,
) -> str:
    """The text that a clinician gets: with blanks, and with a line on what was assessed."""
    assert template.language
    language = template.language
    texts = {n: with_eye(template.statements[n].text, eye) for n in selection.stated}
    for n in selection.offered:
        name = template.topic_with(n).name
        texts[n] = f"[{name}]" if BLANK.fullmatch(f"[{name}]") else open_topic(name, language)
    opening = with_eye(template.opening, eye) or (heading(eye, language) if eye else "")
    body = written_out(template, texts, opening, selection.findings)
    body += f"\n{DOUBTS[doubt][language]}" if doubt else ""
    return f"{body}\n{scope_note(_without_descriptions(template, assessed), language)}".strip()


def _without_descriptions(template: Template, assessed: Sequence[str]) -> list[str]:
    """The assessed topics that a draft names. A description goes under the name of its finding."""
    names = [template.topics[topic].name for topic in template.topic_of]
    findings = [{*anchors} for anchors in template.anchors]
    for effect, causes in enumerate(template.causes):
        for topic in {template.topic_of[n] for n in causes}:
            is_advice = template.topic_with(effect).advice
            if causes.issuperset(template.members[topic]) and not is_advice:
                findings[topic].add(effect)
    pairs = zip(template.topics, findings, strict=True)
    descriptions = {topic.name for topic, own in pairs if any(names[n] in assessed for n in own)}
    # "No abnormality" only sums up the other topics, and is no assessment of everything.
    summaries = {names[n] for n in template.all_clears}
    return [name for name in assessed if name not in descriptions | summaries]


def impression_place(template: Template) -> tuple[int, str]:
    """Where a further impression goes: before the topic of this number, and under this heading."""
    assert template.language
    topics = template.topics
    for number in reversed(range(len(topics))):
        if section_key(topics[number].section) == "impression" and not topics[number].advice:
            return number + 1, topics[number].section
    advising = (number for number, topic in enumerate(topics) if topic.advice)
    return next(advising, len(topics)), IMPRESSION[template.language]


def written_out(
    template: Template, texts: Mapping[int, str], opening: str, findings: Sequence[str] = ()
) -> str:
    """These statements' texts in the template's layout, with `findings` in its impression."""
    comma, stop, space = ("，", "。", "") if template.language == "zh" else (", ", ".", " ")
    last_stop = stop * template.full_stops
    breaks: dict[Start, str] = {"clause": comma, "sentence": stop + space}
    breaks |= {"line": last_stop + "\n", "paragraph": last_stop + "\n\n"}
    firsts = {topic.section: topic.starts for topic in reversed(template.topics)}

    body, before, finding, may_go_on = "", _Item("", "", "", "clause"), "", False
    for item in _items(template, texts, findings):
        text, wording, starts = item.text.rstrip(".。"), item.wording, item.starts
        if item.section != before.section:
            usual: Start = "sentence" if template.full_stops else "line"
            starts = larger(firsts.get(item.section, usual), starts, "sentence")
        elif item.section and starts == "sentence" and not _CAPITAL.match(wording):
            starts = "clause"  # it is an item of a list, whichever comes first
        elif (
            before.describes and is_seen_at(finding) and (is_seen_at(wording) or not item.describes)
        ):
            starts = larger(starts, "sentence")  # or it would seem to describe that lesion too
        elif starts == "clause" and _CAPITAL.match(wording):
            # Two sentences may be joined by "and", but never by a comma alone.
            if may_go_on and item.may_join:
                text = f"and {text[0].lower()}{text[1:]}"
            else:
                starts = "sentence"
        is_first = starts != "clause" or not body
        if item.section and item.section != before.section:
            text = item.section + space * (not item.section.endswith("\n")) + text
        elif is_first:
            bare = _CONJUNCTION.sub("", text)
            text = _capitalised(text) if bare == text else as_sentence(bare)
        elif any(mark.startswith("not ") for mark in meaning_of(before.wording).marks):
            text = _CONTRAST.sub(
                "", text
            )  # "but blurred" can follow "visible", and not "invisible"
        body += breaks[starts] * bool(body) + text
        before, may_go_on = item, is_first and item.may_join
        finding = finding if item.describes else wording
    return (_capitalised(opening) + body + last_stop * bool(body)).strip()


def _items(template: Template, texts: Mapping[int, str], findings: Sequence[str]) -> list[_Item]:
    place, section = impression_place(template)
    placed = [(place - 0.5, _Item(name, name, section, "clause")) for name in findings]
    for number, text in texts.items():
        topic, own = template.topic_with(number), template.statements[number]
        may_join = own.text in own.written and is_sentence(text) and not _COMPOUND.search(text)
        item = _Item(text, own.text, topic.section, topic.starts, bool(topic.about), may_join)
        placed.append((template.topic_of[number], item))
    return [item for _, item in sorted(placed, key=lambda pair: pair[0])]


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
