"""What is done with trained models: `Predictor`, `compare` and `promote`."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import PositiveInt

from eyescribe.api.calls import checked, open_settings
from eyescribe.cluster.connect import connect, has_cluster
from eyescribe.comparison.formats import digest, method, warnings_of
from eyescribe.comparison.plan import Origin, check, plan, shared_lexicon
from eyescribe.comparison.results import Comparison
from eyescribe.data.datasets import open_dataset
from eyescribe.publication.destination import COMPARISON_FILES, GALLERY, Destination
from eyescribe.recipes.loading import Overrides, identity_of
from eyescribe.registry.references import find_bundle
from eyescribe.scoring.bootstrap import Difference
from eyescribe.scoring.display import SCORE_NAMES, Part, Result, TextTable, number, with_interval
from eyescribe.scoring.scorer import ScoringOptions
from eyescribe_data.errors import InputError
from eyescribe_data.images import AnyImage
from eyescribe_data.record import Split

if TYPE_CHECKING:
    from eyescribe.inference.prediction import Prediction


class Predictor:
    """Writes reports with a model, by default on the GPU if there is one.

    `model` is a bundle folder, a run id, NAME@ALIAS or NAME@VERSION.
    """

    def __init__(self, model: str | Path, *, device: str | None = None) -> None:
        # A folder needs no home, storage or MLflow.
        folder = Path(model) if Path(model).is_dir() else find_bundle(str(model), open_settings())
        from eyescribe.inference.predictor import Model

        self._model = Model(folder, device)

    def predict(
        self,
        images: AnyImage | Sequence[AnyImage],
        *,
        eye: str | None = None,
        keywords: str | Sequence[str] = (),
        flow: Mapping[str, float | None] | None = None,
        statements: Mapping[str, str | None] | None = None,
        anyway: bool = False,
    ) -> "Prediction":
        """Draft one record. Each image is a path, a file's bytes, a Pillow image or an array.

        `eye` is left or right. Without `keywords`, a model that reads keywords or findings predicts
        them. `flow` has any of `oa_psv` … `pca_ri`. Without `anyway`, an image that is unlike the
        training images gets no report, and more images than a training record had are refused.
        `statements` has your own statement for a topic, or None to leave that topic out.
        """
        return self._model.predict(images, keywords, flow, anyway, eye, statements)


@dataclass(frozen=True, repr=False)
class ComparisonResult(Result, Comparison):
    run_id: str
    path: str
    """The folder of report.html, results.md, results.csv and results.tex."""
    gallery: str
    """The page that also shows patients, in a folder beside that one."""

    def parts(self) -> list[Part]:
        parts: list[Part] = [method(self)]
        for table in self.tables:
            gap = f"A gap is the row's score minus that of {table.subject}."
            heading = f"{table.title}, in {self.tokens}. {gap}"
            parts += [heading, TextTable(*digest(table))]
        files = f"{Path(self.path, 'report.html')}, with results.md, .csv and .tex"
        gallery = f"Gallery, which shows patients: {self.gallery}"
        return [*parts, f"Report: {files}. MLflow run: {self.run_id}", gallery]


@checked
def compare(
    items: str | Path | Sequence[str | Path],
    data: str,
    *,
    out: str | Path | None = None,
    seeds: int | str | Sequence[int] = 1,
    overrides: Overrides | None = None,
    split: Split | None = None,
    folds: int | None = None,
    lexicon: str | Path | None = None,
    meteor: bool = True,
    workers: PositiveInt | None = None,
) -> ComparisonResult:
    """Train what is missing of these tables, recipes and models, and score them side by side.

    `seeds` is how many to train each recipe with, or a list of them. It scores the validation
    split unless `split` or `folds` says otherwise. The same call resumes.
    """
    settings = open_settings()
    named = [str(items)] if isinstance(items, str | Path) else [*map(str, items)]
    if not named:
        raise InputError("There is nothing to compare. Name tables, recipes or models.")
    if folds is not None and (split or folds < 2):
        raise InputError("--folds makes its own splits. Give it 2 or more, and no --split.")
    split = "test" if folds else split or "val"
    tables = plan(
        named, overrides or (), str(seeds) if isinstance(seeds, int) else seeds, settings, folds
    )
    dataset = open_dataset(settings.datasets, data)
    options = ScoringOptions.of(dataset, split, str(lexicon) if lexicon else None, meteor)
    if not lexicon and (own := shared_lexicon(tables)):
        options = replace(options, lexicon=own)
    check(tables, dataset, split, folds)
    rows = [(row.name, [*map(_identity, row.origins)]) for t in tables for row in t.contenders]
    question = rows, dataset.manifest.fingerprint, folds or split
    destination = Destination.of(
        Path(out) if out else None, question, COMPARISON_FILES, "comparison"
    )
    with connect(settings) if has_cluster(settings) else nullcontext():  # once for all its runs
        from eyescribe.comparison.run import run_comparison

        comparison, run_id = run_comparison(
            tables, dataset, options, settings, workers, destination, folds
        )
    of_rows = dict.fromkeys(w for table in comparison.tables for w in warnings_of(table))
    fields: dict[str, Any] = vars(comparison) | {"warnings": [*comparison.warnings, *of_rows]}
    path, gallery = destination.folder.resolve(), destination.for_patients().folder / GALLERY
    return ComparisonResult(**fields, run_id=run_id, path=str(path), gallery=str(gallery))


def _identity(origin: Origin) -> object:
    return str(origin) if isinstance(origin, Path) else identity_of(origin)


@dataclass(frozen=True, repr=False)
class PromotionResult(Result):
    name: str
    version: str
    previous: str | None
    """The version that was champion before."""
    forced: bool
    dataset: str | None
    records: int
    metric: str | None
    scores: dict[str, float]
    """On validation, for `candidate`, `champion` and `constant`."""
    urgent_misses: dict[str, int]
    """How many urgent findings each of the first two missed there."""
    false_all_clears: dict[str, int]
    """How many diseased records each of them cleared, if both decide findings."""
    gain: Difference | None
    objections: list[str]
    """What `force` overruled."""
    warnings: list[str]

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        if self.metric:
            rows = [[role, number(score)] for role, score in self.scores.items()]
            if gain := self.gain:
                rows.append(["gain (95% interval)", with_interval(gain.value, gain.interval, "+")])
            parts.append(f"{self.dataset}, {self.records} validation records")
            parts.append(TextTable(["", SCORE_NAMES[self.metric]], rows))
        parts.append(f"Version {self.version} of {self.name} is its @champion.")
        if self.previous:
            parts.append(f"Back to version {self.previous}: eyescribe rollback {self.name}")
        return parts


@checked
def promote(
    model: str,
    *,
    data: str | None = None,
    name: str | None = None,
    force: bool = False,
    workers: PositiveInt | None = None,
) -> PromotionResult:
    """Make a model @champion, if it clearly beats a constant and is no worse than the champion.

    `model` is NAME for its @candidate, NAME@ALIAS, NAME@VERSION or a run id.
    """
    settings = open_settings()
    from eyescribe.registry import promotion
    from eyescribe.registry.models import Registry

    registry = Registry(settings)
    candidate = promotion.find_candidate(registry, model, name)
    move, gate = promotion.promote(registry, candidate, data, force, workers)
    overruled = [f"Overruled by --force: {objection}" for objection in gate.objections]
    return PromotionResult(
        name=candidate.name,
        **move.model_dump(include={"version", "previous", "forced"}),
        **vars(replace(gate, warnings=overruled + gate.warnings)),
    )
