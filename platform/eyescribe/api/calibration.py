"""`calibrate`: a model's thresholds for another site, as a new candidate."""

import shutil
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from eyescribe.api.calls import checked, listed, open_settings
from eyescribe.data.datasets import open_dataset, sample
from eyescribe.evaluation.truth import KEYWORDS, LabelTruth, Matches, label_truth, reported_truth
from eyescribe.inference.bundle import (
    CARD,
    METADATA,
    BundleMetadata,
    Calibration,
    TrainingData,
    read_metadata,
)
from eyescribe.inference.warnings import model_warnings
from eyescribe.registry.references import find_model
from eyescribe.scoring.display import Part, Result, TextTable, number
from eyescribe.settings import Settings
from eyescribe.tracking.layout import CONTINUES_TAG, SYNTHETIC_TAG
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.store import check_name

MOST_RECORDS, MOST_IMAGES = 500, 6400
"""Their features are all held in memory."""


@dataclass(frozen=True, repr=False)
class CalibrationResult(Result):
    model: str
    """The new bundle's folder."""
    name: str
    version: str
    run_id: str
    dataset: str
    records: int
    labels: list[dict[str, Any]]
    """Each label's sensitivity and specificity on those records, now and before."""
    warnings: list[str]

    def parts(self) -> list[Part]:
        def change(label: dict[str, Any], key: str) -> str:
            return f"{number(label[f'{key}_before'])} → {number(label[key])}"

        keys = "sensitivity", "specificity"
        rows = [
            [one["label"], one["cases"], *(change(one, k) for k in keys)] for one in self.labels
        ]
        return [
            f"On the {self.records} records of {self.dataset} that set the thresholds. New records "
            "will score somewhat lower.",
            TextTable(["Label", "Cases", "Sensitivity", "Specificity"], rows),
            f"Bundle: {self.model}",
            f"Registered: {self.name} version {self.version}, as @candidate",
        ]


@checked
def calibrate(
    model: str | Path,
    data: str,
    *,
    sensitivity: Annotated[float, Field(gt=0, le=1)] = 0.95,
    truth: str | list[str] | None = None,
    label: str | Matches | None = None,
    name: str | None = None,
) -> CalibrationResult:
    """Set a model's thresholds from a site's labelled records, and register it as a candidate.

    It leaves the test split alone, unless the dataset has no other records. `truth` and `label`
    are as in `evaluate`. `name` is by default the model's own.
    """
    settings = open_settings()
    source, dataset = find_model(str(model), settings), open_dataset(settings.datasets, data)
    check_name(name := name or source.name)
    metadata = read_metadata(bundle := source.fetch(settings))
    if not metadata.findings:
        raise InputError(
            f"{metadata.recipe.name} decides no labelled findings, so it has no thresholds to set. "
            "Calibrate a model of `best-cpu`."
        )
    used = [entry for entry in dataset.entries if entry.split != "test"]
    matches = [label] if isinstance(label, str) else label or ()
    labels = _truth(dataset.all_as("train"), metadata, listed(truth), matches)
    entries = [entry for entry in used or dataset.entries if labels.rows.get(entry.row)]
    if metadata.learned_from(dataset.manifest):  # it knows its training records by heart
        entries = [entry for entry in entries if entry.split == "val"]
    most = min(MOST_RECORDS, MOST_IMAGES // max(map(len, dataset.pictures)))
    if not (entries := sample(entries, most, 0)):
        raise InputError(
            f"{dataset.manifest.label} has no labelled record that training never saw."
        )
    data_used = TrainingData.of(dataset.manifest)
    calibration = Calibration(data=data_used, with_test=not used, sensitivity=sensitivity)

    from eyescribe.registry.models import Registry
    from eyescribe.training.site_calibration import SiteCalibration

    with tempfile.TemporaryDirectory(dir=settings.home) as scratch:
        (copy := Path(scratch, "bundle")).mkdir()
        for file in (METADATA, *metadata.files, *[CARD] * metadata.from_elsewhere):
            shutil.copyfile(bundle / file, copy / file)
        fitting = SiteCalibration(copy, dataset, entries, settings.storage)
        results = fitting.run(labels, calibration)
        run_id = _log(settings, dataset, metadata, copy, sensitivity)
        warnings = model_warnings(read_metadata(copy))
    registry = Registry(settings)
    version = registry.register(name, run_id, warnings)
    return CalibrationResult(
        model=str(registry.bundle_of(run_id)),
        name=name,
        version=version,
        run_id=run_id,
        dataset=dataset.manifest.reference,
        records=len(entries),
        labels=[*map(asdict, results)],
        warnings=[*labels.warnings, *fitting.warnings, *warnings],
    )


def _truth(
    dataset: Dataset, metadata: BundleMetadata, sources: list[str], matches: Matches
) -> LabelTruth:
    scheme = metadata.labels
    assert scheme
    if scheme.lexicon and not (sources or matches) and any(e.report for e in dataset.entries):
        return reported_truth(dataset, metadata)
    reader = scheme if scheme.lexicon else load_lexicon(None)
    truth = label_truth(dataset, "train", metadata, reader, sources or [KEYWORDS], matches)
    if not truth:
        raise InputError("--truth takes `keywords` or a column here. Reports are read by default.")
    return truth


def _log(
    settings: Settings, dataset: Dataset, metadata: BundleMetadata, bundle: Path, sensitivity: float
) -> str:
    from eyescribe.tracking.bundle_runs import finish_with_bundle
    from eyescribe.tracking.experiment import Experiment

    experiment = Experiment(settings, dataset)
    tags = {CONTINUES_TAG: ", ".join(data.reference for data in metadata.lineage)}
    tags[SYNTHETIC_TAG] = str(metadata.synthetic).lower()
    name = f"{metadata.recipe.name}, calibrated"
    run_id = experiment.new_run(name, {"sensitivity": sensitivity}, tags, "calibration")
    finish_with_bundle(experiment.client, run_id, bundle)
    return run_id
