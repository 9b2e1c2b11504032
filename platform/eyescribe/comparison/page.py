"""A comparison as one HTML file that needs no other."""

import base64
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eyescribe.comparison.formats import grids, method, warnings_of
from eyescribe.comparison.results import Table
from eyescribe.comparison.tables import Compared
from eyescribe.publication.sharing import rare_labels
from eyescribe.scoring.display import bounds, number
from eyescribe.scoring.findings import FindingScores, Match
from eyescribe.scoring.scorer import Scored
from eyescribe_data.dataset import Dataset
from eyescribe_data.images import preview
from eyescribe_data.record import Entry
from eyescribe_data.summaries.pages import render

CASES, IMAGES, PIXELS = 3, 4, 320
BIN_TOKENS, MAX_BINS = 10, 16


class Lengths(NamedTuple):
    width: int
    true: list[int]
    """The number of true reports in each bin."""
    generated: dict[str, list[int]]

    @property
    def most(self) -> int:
        return max(max(counts) for counts in (self.true, *self.generated.values()))


class Example(NamedTuple):
    entry: Entry
    generated: str
    rouge_l: float
    match: Match
    images: list[str]
    """As base64 JPEG."""


def page(compared: Compared, dataset: Dataset, cases: bool) -> bytes:
    """The comparison as HTML. Without `cases`, it has no image, report, record id or rare label."""
    comparison, rare = compared.comparison, set() if cases else rare_labels(dataset)
    sections = [
        {
            "table": table,
            "grids": grids(table, comparison.tokens),
            "warnings": warnings_of(table),
            "lengths": lengths(shown),
            "findings": [row for row in _by_finding(table) if row[0].finding not in rare],
            "cases": _cases(shown[table.subject], compared.entries, dataset) if cases else {},
        }
        for table, shown in zip(comparison.tables, compared.shown, strict=True)
    ]
    return render(
        Path(__file__).with_name("report.html"),
        comparison=comparison,
        method=method(comparison),
        sections=sections,
        with_records=cases,
        number=number,
        bounds=bounds,
    )


def lengths(models: Mapping[str, Scored]) -> Lengths:
    written = {name: [len(p.hypothesis.split()) for p in s.pairs] for name, s in models.items()}
    true = [len(pair.references[0].split()) for pair in next(iter(models.values())).pairs]
    longest = max(max(counts) for counts in (true, *written.values()))
    width = BIN_TOKENS * math.ceil((longest + 1) / BIN_TOKENS / MAX_BINS)

    def binned(counts: list[int]) -> list[int]:
        return np.bincount(np.array(counts) // width, minlength=longest // width + 1).tolist()

    return Lengths(width, binned(true), {name: binned(counts) for name, counts in written.items()})


def _by_finding(table: Table) -> list[tuple[FindingScores, list[FindingScores | None]]]:
    """Each finding, with each model's scores for it."""
    models = [
        {f.finding: f for f in row.seeds[0].findings} for row in table.rows if not row.control
    ]
    every = {name: scores for model in models for name, scores in model.items()}
    ordered = sorted(every.values(), key=lambda scores: (-scores.true, scores.finding))
    return [(first, [model.get(first.finding) for model in models]) for first in ordered]


def _cases(scored: Scored, entries: Sequence[Entry], dataset: Dataset) -> dict[str, list[Example]]:
    def case(n: int) -> Example:
        [images] = dataset.shards.take("images", [entries[n].row])
        encoded = [base64.b64encode(preview(image, PIXELS)).decode() for image in images[:IMAGES]]
        match = scored.clinical.matches[n]
        return Example(entries[n], scored.reports[n], scored.rouge_l[n], match, encoded)

    def first_few(ranked: list[int]) -> list[int]:
        """One for each true report, or the best would all be the commonest normal one."""
        first: dict[str, int] = {}
        for n in ranked:
            first.setdefault(entries[n].report, n)
        return [*first.values()][:CASES]

    order = np.argsort(-scored.rouge_l, kind="stable").tolist()
    best = first_few(order)
    worst = first_few([n for n in reversed(order) if n not in best])
    return {"Best": [*map(case, best)], "Worst": [*map(case, worst)]}
