"""Each scored record with what the model got wrong: for the gallery, and as a table."""

from collections.abc import Mapping
from typing import Any

from eyescribe.evaluation.batch import PROBABILITY
from eyescribe.evaluation.evaluate import Judged
from eyescribe.scoring.findings import Match
from eyescribe_data.documents import to_csv
from eyescribe_data.summaries.gallery import Case

_NOTHING = Match(set(), set(), set(), set(), set())


def _matches(judged: Judged) -> list[Match]:
    return judged.matches or [_NOTHING] * len(judged.outcomes.records)


def worst_first(judged: Judged) -> list[Case]:
    """Urgent misses, false all-clears, urgent false alarms, far misses of a grade, and errors."""
    graded, ranked = list(judged.levels()), []
    for n, (record, match) in enumerate(
        zip(judged.outcomes.records, _matches(judged), strict=True)
    ):
        is_false_clear = record.is_healthy is False and record.triage.triage == "nothing found"
        urgent = (match.missed | match.wrong_side) & judged.urgent
        wrong = {
            "Urgent, missed": urgent,
            "Missed": match.missed - urgent,
            "Wrong side": match.wrong_side,
            "Added": match.added,
        }
        errors = {kind: ", ".join(sorted(names)) for kind, names in wrong.items()}
        errors["False all-clear"] = "nothing found" * is_false_clear
        pairs = [(name, bands, pair) for name, bands, own in graded if (pair := own[n])]
        errors["Wrong grade"] = "; ".join(
            f"{name} is {bands[true]}, and was graded {bands[given]}"
            for name, bands, (true, given) in pairs
            if true != given
        )
        texts = {"True": record.entry.report, "Draft": record.reports.get("model", ("", ""))[1]}
        if not judged.outcomes.has_text:
            texts["True labels"] = ", ".join(sorted(record.true or ())) or "none"
            texts["Predicted"] = ", ".join(sorted(record.labels["model"].chosen)) or "none"
        texts["In use"] = (
            "Withheld, as the image is poor or unfamiliar" if record.distance > 1 else ""
        )
        tags = {
            "Error": [kind for kind, text in errors.items() if text] or ["None"],
            "Finding": sorted(set().union(*match)),
        }
        off = sum(abs(true - given) for _, _, (true, given) in pairs)
        count = len(match.missed | match.wrong_side | match.added)
        harm = (
            len(urgent),
            is_false_clear,
            len(match.added & judged.urgent),
            max(off - 1, 0),
            count,
            off,
        )
        ranked.append((harm, Case(record.entry, texts, errors, tags)))
    return [case for _, case in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def records_csv(judged: Judged, folds: Mapping[int, int]) -> bytes:
    """All that it takes to compute the scores again. `folds` is by row."""
    graded, lines = list(judged.levels()), []
    for n, record in enumerate(judged.outcomes.records):
        entry = record.entry
        line: dict[str, Any] = {"id": entry.id, "patient_id": entry.patient_id}
        line |= {"fold": folds[entry.row]} if folds else {}
        line |= {f"column: {name}": value for name, value in entry.values.items()}
        if "model" in record.reports:
            line |= {"reference": entry.report, "report": record.reports["model"][1]}
        line["withheld"] = int(record.distance > 1)
        for name, bands, own in graded:
            line[f"true grade: {name}"] = (pair := own[n]) and bands[pair[0]]
            line[f"grade: {name}"] = record.grades.get(name)
        for name, (known, true, stated, chances) in judged.diagnoses.items():
            line[f"true: {name}"] = int(true[n]) if known[n] else None
            line[f"stated: {name}"] = int(stated[n]) if known[n] else None
            line |= {} if chances is None else {PROBABILITY + name: float(chances[n])}
        lines.append(line)
    header = list(dict.fromkeys(key for line in lines for key in line))
    return to_csv(header, ([*map(line.get, header)] for line in lines))
