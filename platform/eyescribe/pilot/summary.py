"""What a pilot shows of its model, by week and version. Each eye's draft counts once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from datetime import timedelta
from statistics import mean, median
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from eyescribe.pilot.events import Corrected, Draft, Reference, Signed
from eyescribe.pilot.history import History, StudyHistory
from eyescribe.pilot.topics import Edit, TopicCorrections, corrected_topics
from eyescribe.scoring.display import Part, Result, TextTable, number
from eyescribe.scoring.findings import Match
from eyescribe_data.findings.notes import without_notes
from eyescribe_data.record import Eye

NOTICE = "The drafts came from a research model."
TOPICS = 10


@dataclass(frozen=True)
class Week:
    week: str
    """The Monday of the week in which the drafts were made."""
    model: str
    version: str | None
    shadow: bool
    drafts: int
    withheld: int
    compared: int
    """The written drafts that were signed, or in shadow mode have a report in the archive."""
    unchanged: int
    edit_distance: float | None
    """The mean share of characters that differ."""
    findings_added: int
    findings_removed: int
    urgent_missed: int
    seconds_to_sign: float | None
    """The median for a study, from its signer's opening it."""
    hours_waited: float | None
    """The median from a study's draft to its signature."""


@dataclass(frozen=True, repr=False)
class Summary(Result):
    weeks: list[Week]
    waiting: int
    """The signed reports that the archive has not confirmed yet."""
    warnings: list[str]
    corrections: int
    """The drafts for uploaded images that were corrected and saved. Only `topics` counts them."""
    topics: list[TopicCorrections]

    def parts(self) -> list[Part]:
        header = ["Week", "Model", "Drafts", "Withheld", "Compared", "Unchanged", "Edit distance"]
        header += ["Findings added", "Findings removed", "Urgent missed", "Seconds to sign"]
        rows = [
            [
                w.week,
                "@".join(filter(None, [w.model, w.version])) + " (shadow)" * w.shadow,
                *(w.drafts, w.withheld, w.compared, w.unchanged, number(w.edit_distance)),
                *(w.findings_added, w.findings_removed, w.urgent_missed),
                "–" if w.seconds_to_sign is None else round(w.seconds_to_sign),
            ]
            for w in self.weeks
        ]
        topics = TextTable(
            ["Model", "Topic", "Drafts", "Corrected"], map(astuple, self.topics[:TOPICS])
        )
        most: list[Part] = ["The topics that are corrected most", topics] if self.topics else []
        return [
            TextTable(header, rows),
            *most,
            f"{self.waiting} signed report(s) wait to be sent. {NOTICE}",
        ]


class _Outcome(NamedTuple):
    """A draft, and the text that it is measured against."""

    draft: Draft
    texts: dict[Eye, str]
    signed: Signed | None = None
    """The first signature. The texts are those of the last amendment."""


def summarise(history: History) -> Summary:
    groups: dict[tuple[str, str, str, bool], list[_Outcome]] = defaultdict(list)
    studies, learned, unread = history.current(), 0, 0
    for study in studies:
        for outcome in _outcomes(study):
            draft, day = outcome.draft, outcome.draft.time.astimezone().date()
            if draft.shadow and draft.in_training:
                learned += 1
                continue
            reference = study.last(Reference)
            unread += bool(draft.shadow and reference and not reference.texts)
            monday = (day - timedelta(day.weekday())).isoformat()
            groups[monday, draft.model, draft.version or "", draft.shadow].append(outcome)
    order = sorted(groups, key=lambda key: (*key[:2], int(key[2] or 0), key[3]))
    notes = {
        f"{learned} shadow studies are left out: the model learned from their patients.": learned,
        f"{unread} shadow studies have a report in the archive that could not be read.": unread,
    }
    saved = [case.every(Corrected)[-1] for case in history.corrections()]
    edits = [
        Edit(draft.model, draft.template, eye, own.report, texts[eye])
        for draft, texts, signed in (outcome for group in groups.values() for outcome in group)
        for eye, own in draft.eyes.items()
        if signed and draft.template and own.report and eye in texts
    ]
    edits += (
        Edit(one.model, one.template, one.eye, one.draft, one.report)
        for one in saved
        if one.template and one.draft and one.report
    )
    return Summary(
        [_week(key[0], groups[key], history) for key in order],
        sum(len(study.unsent) for study in history.studies()),
        [note for note, count in notes.items() if count],
        len(saved),
        corrected_topics(history, edits),
    )


def _outcomes(study: StudyHistory) -> Iterator[_Outcome]:
    """Of each mode: the draft that was first signed, or else the last one."""
    drafts, signed, reference = study.every(Draft), study.every(Signed), study.last(Reference)
    if hidden := [draft for draft in drafts if draft.shadow]:
        yield _Outcome(hidden[-1], reference.texts if reference else {})
    if signed:
        yield _Outcome(drafts[signed[0].draft - 1], signed[-1].texts, signed[0])
    elif shown := [draft for draft in drafts if not draft.shadow]:
        yield _Outcome(shown[-1], {})


def _week(monday: str, outcomes: Sequence[_Outcome], history: History) -> Week:
    distances, added, removed, urgent_missed = [], 0, 0, 0
    for draft, texts, _ in outcomes:
        lexicon = history.lexicon(draft.lexicon)
        read, urgent = lexicon.reader(draft.language), lexicon.urgent(draft.language)
        for eye, own in draft.eyes.items():
            if own.report is not None and eye in texts:
                pair = (" ".join(without_notes(text).split()) for text in (own.report, texts[eye]))
                distances.append(Levenshtein.normalized_distance(*pair))
                match = Match.of(read(own.report), read(texts[eye]), eye)
                added, removed = added + len(match.missed), removed + len(match.added)
                urgent_missed += len(urgent & match.missed)
    eyes = [own for outcome in outcomes for own in outcome.draft.eyes.values()]
    signed = [(outcome.draft, outcome.signed) for outcome in outcomes if outcome.signed]
    seconds = [(one.time - one.opened).total_seconds() for _, one in signed if one.opened]
    hours = [(one.time - draft.time) / timedelta(hours=1) for draft, one in signed]
    first = outcomes[0].draft
    return Week(
        week=monday,
        model=first.model,
        version=first.version,
        shadow=first.shadow,
        drafts=len(eyes),
        withheld=sum(own.report is None for own in eyes),
        compared=len(distances),
        unchanged=distances.count(0),
        edit_distance=mean(distances) if distances else None,
        findings_added=added,
        findings_removed=removed,
        urgent_missed=urgent_missed,
        seconds_to_sign=median(seconds) if seconds else None,
        hours_waited=median(hours) if hours else None,
    )
