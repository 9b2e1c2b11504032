"""The study report: one page that needs no other file, and its tables and figures as files."""

import base64
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from eyescribe.evaluation.evaluate import Judged
from eyescribe.evaluation.results import (
    CrossValidation,
    Evaluation,
    accuracy_table,
    confusion_table,
    score_table,
)
from eyescribe.publication import figures
from eyescribe.publication.cases import records_csv, worst_first
from eyescribe.publication.cohort import cohort_table, flow_table, record_flow
from eyescribe.publication.destination import GALLERY, Destination
from eyescribe.publication.grids import Grid, latex_file, latex_table, with_numbers
from eyescribe.publication.sharing import rare_labels, shareable_scores
from eyescribe.scoring.bootstrap import RESAMPLES
from eyescribe.scoring.display import TextTable, score_name, with_interval
from eyescribe_data.documents import to_csv
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.record import SPLITS, Entry
from eyescribe_data.summaries.gallery import Gallery
from eyescribe_data.summaries.pages import font_families, render
from eyescribe_data.text import HAN

MOST_LINES = 30
"""Of a forest plot. The tables have every finding."""
NO_FONT = (
    "No PDF figures were made, as this machine has no Chinese font. Install one, such as "
    "WenQuanYi Micro Hei, and run this again."
)

log = logging.getLogger(__name__)


class Exhibit(NamedTuple):
    """A table, a figure or both."""

    name: str
    """That of its files."""
    title: str
    caption: str
    table: TextTable | None = None
    figure: Callable[[], Figure] | None = None

    @property
    def grid(self) -> Grid | None:
        return Grid.of(f"{self.title}. {self.caption}", self.table) if self.table else None


@dataclass(frozen=True)
class StudyReport:
    result: Evaluation
    judged: Judged
    folds: Sequence[Sequence[Entry]] = ()

    def write(self, destination: Destination, gallery: bool) -> None:
        """Writes the folder that can be shared, and beside it one that shows single patients."""
        result = self.result
        result.path = str(destination.folder.resolve())
        if not font_families(self._is_chinese):
            result.warnings.append(NO_FONT)
        files = self._files()
        if gallery:
            folds = {entry.row: n for n, fold in enumerate(self.folds, 1) for entry in fold}
            apart = destination.for_patients()
            result.gallery = str(apart.folder / GALLERY)
            own = {GALLERY: self.page(gallery=True), "results.json": _as_json(result)}
            apart.write(own | {"records.csv": records_csv(self.judged, folds)})
            files["results.json"] = _as_json(shareable_scores(result, self._rare))
        destination.write(files)

    @cached_property
    def _rare(self) -> set[str]:
        return rare_labels(self.judged.outcomes.dataset)

    @cached_property
    def shared(self) -> Evaluation:
        return shareable_scores(self.result, self._rare)

    @property
    def _truth(self) -> str:
        source = self.judged.options.lexicon
        if self.shared.truth != "report" or not isinstance(source, LabelScheme):
            return self.shared.truth
        return "report and keywords" + ", which their grade overrules" * bool(source.grades)

    def _files(self) -> dict[str, bytes]:
        files = {"report.html": self.page(gallery=False)}
        for exhibit in self.exhibits:
            if (table := exhibit.table) and (grid := exhibit.grid):
                files[f"tables/{exhibit.name}.csv"] = to_csv(*with_numbers(table))
                files[f"tables/{exhibit.name}.tex"] = latex_file(latex_table(grid)).encode()
        for name, drawn in self._drawn.items():
            files |= {f"figures/{name}.{k}": file for k, file in drawn._asdict().items() if file}
        return files

    def page(self, gallery: bool) -> bytes:
        outcomes = self.judged.outcomes
        return render(
            Path(__file__).with_name("study_report.html"),
            result=self.shared,
            model=outcomes.metadata.recipe.name,
            trained_on=outcomes.metadata.data_reference,
            resamples=RESAMPLES,
            exhibits=self.exhibits,
            images={name: base64.b64encode(own.svg).decode() for name, own in self._drawn.items()},
            language=outcomes.dataset.manifest.language,
            gallery=Gallery.of(outcomes.dataset, worst_first(self.judged)) if gallery else None,
        )

    @cached_property
    def _is_chinese(self) -> bool:
        """A group, a band or a dataset's name may be, whatever the reports' language."""
        tables = (exhibit.table for exhibit in self.exhibits if exhibit.table and exhibit.figure)
        return any(HAN.search(str([table.header, table.rows])) for table in tables)

    @cached_property
    def _drawn(self) -> dict[str, figures.Drawn]:
        log.info("Drawing the study's figures")
        return {e.name: figures.draw(e.figure, self._is_chinese) for e in self.exhibits if e.figure}

    @cached_property
    def exhibits(self) -> list[Exhibit]:
        return [
            *self._records(),
            *self._scores(),
            *self._findings(),
            *self._grades(),
            *self._parts(),
        ]

    def _records(self) -> Iterator[Exhibit]:
        outcomes = self.judged.outcomes
        parts = {"Scored": outcomes.entries}
        parts |= {f"Fold {number}": list(fold) for number, fold in enumerate(self.folds, 1)}
        for split, name in zip(SPLITS, ("Training", "Validation"), strict=False):
            own = [entry for entry in outcomes.dataset.entries if entry.split == split]
            parts |= {name: own} if own and split != outcomes.entries[0].split else {}
        caption = "Counts, shares and medians are over records, and a patient may have several."
        yield Exhibit("cohort", "Cohort", caption, cohort_table(parts))
        stages, caption = record_flow(outcomes), "From the import to the analysis."
        yield Exhibit(
            "flow", "Flow of records", caption, flow_table(stages), partial(figures.flow, stages)
        )

    def _scores(self) -> Iterator[Exhibit]:
        result = self.shared
        caption = (
            "The model beside controls. constant is one report for all, constant findings one set "
            "of findings, and retrieval the report of the most similar training images. template "
            "has the model's own findings in a typical report, and shuffled images is the model "
            "on another record's images. A score means something "
            "only as far as it beats them."
        )
        rows: Mapping[str, Mapping[str, Any]] = result.rows or result.keyword_rows
        intervals = result.intervals or result.keyword_intervals
        if not rows:
            return
        keys = [
            key
            for key in ("finding_f1", "statement_f1", "bleu4", "micro_f1")
            if key in rows["model"]
        ]
        panels = {
            score_name(key): [(row[key], intervals[name][key]) for name, row in rows.items()]
            for key in keys
        }
        plot = partial(figures.forest, [name.replace("_", " ") for name in rows], panels)
        caption += f" Text is scored in {result.tokens}." if result.rows else ""
        yield Exhibit("scores", "Scores and controls", caption, score_table(rows, intervals), plot)
        if result.rows:
            caption = "Paired by patient, with two-sided p-values."
            yield Exhibit("differences", "The model minus each control", caption, result.gaps())
        if result.character_rows:
            table = score_table(result.character_rows, result.character_intervals)
            yield Exhibit("characters", "Scores by character", "Each character is a token.", table)

    def _findings(self) -> Iterator[Exhibit]:
        if not (findings := self.shared.findings):
            return
        shown = findings[:MOST_LINES]
        panels = {
            score_name(key): [(getattr(f, key), f.intervals[key]) for f in shown]
            for key in ("sensitivity", "specificity")
        }
        yield Exhibit(
            "accuracy",
            "Diagnostic accuracy",
            f"Each finding on any side, against the records' {self._truth}. True is the "
            "number of records that have it. PPV and NPV are the predictive values, which hold "
            "only where a finding is as common as it is here.",
            accuracy_table(findings),
            partial(figures.forest, [f.finding for f in shown], panels),
        )
        ranked = [(f, self.judged.diagnoses[f.finding]) for f in findings if f.auroc is not None]
        if not (ranked := ranked[: len(figures.COLOURS)]):
            return
        caption = "The commonest findings. A dot marks what the model states at its threshold."
        yield Exhibit("roc", "ROC curves", caption, None, partial(figures.roc, ranked))
        yield Exhibit(
            "calibration",
            "Calibration",
            "On the diagonal, probabilities are true to their word. Each dot is an equal share of "
            "the records. The error is the mean gap over ten equally wide bins.",
            accuracy_table(findings, ("brier", "calibration_error")),
            partial(figures.calibration, ranked),
        )

    def _grades(self) -> Iterator[Exhibit]:
        if not (grades := self.shared.grades):
            return
        lines = [
            [
                name,
                g.records,
                with_interval(g.kappa, g.kappa_interval),
                with_interval(g.accuracy, g.accuracy_interval),
            ]
            for name, g in grades.items()
        ]
        table = TextTable(["Grade", "Records", "Kappa", "Exact band"], lines)
        yield Exhibit("grades", "Grades", "Kappa is Cohen's, with quadratic weights.", table)
        widest = max(len(grade.bands) for grade in grades.values())
        cells = []
        for name, grade in grades.items():
            matrix, padding = confusion_table(grade), [""] * (widest - len(grade.bands))
            cells += [[name, *row, *padding] for row in (matrix.header, *matrix.rows)]
        table, plot = TextTable(cells[0], cells[1:]), partial(figures.confusion, grades)
        yield Exhibit("confusion", "Confusion of grades", "A row for each true band.", table, plot)

    def _parts(self) -> Iterator[Exhibit]:
        result, withholding = self.shared, self.shared.withholding
        lines = [
            [f"{point.share:.0%}", point.records, with_interval(point.value, point.interval)]
            for point in withholding.curve
        ]
        yield Exhibit(
            "withholding",
            "Accuracy against the share that is answered",
            "Records are answered in order of how familiar their images are to the model. The "
            f"dotted line marks where it stops in use. {result.withheld()}",
            TextTable(["Answered", "Records", score_name(withholding.score)], lines),
            partial(figures.withholding, withholding),
        )
        if isinstance(result, CrossValidation):
            caption = "Each fold's model on the records that it held out."
            yield Exhibit("folds", "Folds", caption, result.fold_table())
        if result.group_tests:
            panels: dict[str, list[figures.Point]] = {}
            for test in result.group_tests:
                panels.setdefault(score_name(test.score), []).append((test.value, test.interval))
            labels = [f"{name} (n = {group.records})" for name, group in result.groups.items()]
            yield Exhibit(
                "subgroups",
                f"Subgroups by {result.by}",
                "Each group is tested against all the others by a permutation test over patients. "
                "With more than two groups, p is adjusted by Holm's method.",
                result.group_table(),
                partial(figures.forest, labels, panels),
            )


def _as_json(result: Evaluation) -> bytes:
    return json.dumps(result.as_json(), ensure_ascii=False).encode()
