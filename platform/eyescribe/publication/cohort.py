"""Who was studied, and what became of each record between the import and the scores."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from eyescribe.evaluation.columns import FEW_NUMBERS, MAX_GROUPS, NOT_GIVEN
from eyescribe.evaluation.outcomes import Outcomes
from eyescribe.scoring.display import TextTable
from eyescribe_data.findings.labels import declared_grades
from eyescribe_data.privacy.columns import reason_to_leave_out
from eyescribe_data.privacy.sharing import MIN_PATIENTS, common
from eyescribe_data.record import Entry, shown

Part = Sequence[Entry]


def cohort_table(parts: Mapping[str, Part]) -> TextTable:
    """A column for each part. Every count but that of patients is of records."""
    every = [entry for part in parts.values() for entry in part]

    def line(label: str, cell: Callable[[Part], object]) -> list[object]:
        return [label, *map(cell, parts.values())]

    lines = [line("Records", len), line("Patients", lambda p: len({e.patient for e in p}))]
    for column in sorted({name for entry in every for name in entry.values}):
        cells = [shown(entry.values[column]) for entry in every if column in entry.values]
        # One that was kept on request may be a chart number, whose median is a patient's.
        if column in declared_grades(every) or not reason_to_leave_out(column, cells):
            lines += (line(*row) for row in _rows_of(column, every))
    return TextTable(["", *parts], lines)


def _rows_of(column: str, every: Part) -> Iterator[tuple[str, Callable[[Part], str]]]:
    values = {entry.row: entry.values.get(column) for entry in every}
    counts = Counter(value for value in values.values() if value is not None)

    def share(*wanted: str | float | None) -> Callable[[Part], str]:
        def cell(part: Part) -> str:
            count = sum(values[entry.row] in wanted for entry in part)
            return f"{count} ({count / len(part):.0%})"

        return cell

    def quartiles(part: Part) -> str:
        if not (own := [value for e in part if (value := values[e.row]) is not None]):
            return "–"
        return "{1:.4g} ({0:.4g} to {2:.4g})".format(*np.quantile(np.array(own), [0.25, 0.5, 0.75]))

    if len(counts) > FEW_NUMBERS and not any(isinstance(value, str) for value in counts):
        yield f"{column}, median (quartiles)", quartiles
    elif len(counts) <= MAX_GROUPS:
        ordered = sorted(counts, key=lambda value: (isinstance(value, str), value))
        bands = declared_grades(every).get(column)
        # This table is shared, and a value that few patients have may be a name or a number.
        shared = common((entry.patient, [values[entry.row]]) for entry in every)
        rare = [] if bands or column == "eye" else [v for v in ordered if v not in shared]
        listed = [value for value in ordered if value not in rare]
        for value in bands or listed:
            yield f"{column}: {shown(value)}", share(value)
        if rare:
            yield f"{column}: values of under {MIN_PATIENTS} patients", share(*rare)
    else:  # such as a name that was kept on request
        return
    if None in values.values():
        yield f"{column}: {NOT_GIVEN}", share(None)


class Stage(NamedTuple):
    name: str
    records: int
    left: dict[str, int]
    """Why records do not reach the next stage, and how many."""


def record_flow(outcomes: Outcomes) -> list[Stage]:
    dataset, scored, stages = outcomes.dataset, outcomes.entries, []
    entries, split = dataset.entries, scored[0].split
    intake = dataset.manifest.intake
    if intake and (gone := intake.rows - intake.rejected - len(entries)) >= 0:
        left = {"Rejected at import": intake.rejected, "Withdrawn or replaced since": gone}
        stages.append(Stage("In the imported files", intake.rows, left))
    counts = Counter(entry.split for entry in entries)
    names = {"train": "In the training split", "val": "In the validation split"}
    left = {names.get(k, "In the test split"): n for k, n in sorted(counts.items()) if k != split}
    stages.append(Stage(f"In {dataset.manifest.reference}", len(entries), left))
    seen = len(dataset.seen)
    left = {"Patient or picture seen in training": seen}
    left["No report or label to score against"] = counts[split] - seen - len(scored)
    stages.append(Stage("Eligible for scoring", counts[split], left))
    withheld = sum(record.distance > 1 for record in outcomes.records)
    stages.append(Stage("Scored", len(scored), {"Unfamiliar image, so withheld in use": withheld}))
    stages.append(Stage("Would be answered in use", len(scored) - withheld, {}))
    return [s._replace(left={why: n for why, n in s.left.items() if n}) for s in stages]


def flow_table(stages: Sequence[Stage]) -> TextTable:
    lines: list[list[object]] = []
    for stage in stages:
        lines.append([stage.name, stage.records, ""])
        lines += ([why, "", count] for why, count in stage.left.items())
    return TextTable(["", "Records", "Left out"], lines)
