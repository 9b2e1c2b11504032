"""Fitting a trained model to another site from a few labelled records. No weight is learned.

Its features are centred on the site's healthy eyes. Then each labelled finding gets probabilities
that are right on average there and a threshold that reaches a sensitivity, and triage new limits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit, logit

from eyescribe.data.encoding import image_means
from eyescribe.evaluation.batch import ModelOnData
from eyescribe.evaluation.health import true_health
from eyescribe.evaluation.truth import LabelTruth
from eyescribe.inference.bundle import (
    GATE,
    KEYWORD_PREDICTOR,
    METADATA,
    SCREEN,
    Calibration,
    ImageProfile,
)
from eyescribe.inference.labellers import FindingsLabeller
from eyescribe.inference.predictor import Model, Query
from eyescribe.training.triage import health_limits, most_poorness_to_clear
from eyescribe_data.batches import batched, with_progress
from eyescribe_data.dataset import Dataset
from eyescribe_data.documents import write_file
from eyescribe_data.errors import InputError, shortened
from eyescribe_data.record import Entry
from eyescribe_data.storage import Location
from eyescribe_models.weights import dump_weights

LEAST_CASES, LEAST_HEALTHY = 5, 15
"""A finding needs this many records with it and without it. Triage needs more healthy ones."""
FOREIGN = 3
"""Images this many radii from the training images are another kind of scan, not another camera."""
SHIFTS = np.arange(-8, 5, 0.05)
"""Those that are tried, in logits."""
SHIFT_SPREAD, BATCH = 2, 8


@dataclass(frozen=True)
class CalibratedLabel:
    """How a label is decided on the records that set its threshold. New ones will score lower."""

    label: str
    cases: int
    sensitivity: float
    specificity: float
    sensitivity_before: float
    specificity_before: float


class SiteCalibration:
    """Changes the bundle in `folder`, which must be a copy."""

    def __init__(
        self, folder: Path, dataset: Dataset, entries: Sequence[Entry], storage: Location
    ) -> None:
        self.folder, self.entries, self.model = folder, entries, Model(folder, "cpu")
        assert isinstance(self.model.labeller, FindingsLabeller)
        self.labeller, self.metadata = self.model.labeller, self.model.metadata
        stored, batches = ModelOnData(self.model, dataset, storage), batched(entries, BATCH)
        self.features = [
            record
            for batch in with_progress(batches, f"Reading {len(entries)} records")
            for record in stored.features([entry.row for entry in batch])
        ]
        self.healthy = true_health(self.metadata, dataset, entries)
        self.warnings: list[str] = []

    @torch.inference_mode()
    def run(self, truth: LabelTruth, calibration: Calibration) -> list[CalibratedLabel]:
        self._add_camera()
        before, sets_triage = self._stated(self._logits()), self._recentre()
        logits, labels = self._logits(), self._labels(truth)
        if not (labels or sets_triage):
            raise InputError(
                f"No label that the model knows has {LEAST_CASES} records with it and "
                f"{LEAST_CASES} without it, so nothing can be calibrated. Label more records, or "
                "match your labels to the model's with --label 'LABEL=FINDING'."
            )
        for label, true in labels.items():
            self._shift_probabilities(logits, truth, label, true)
        self._set_thresholds(logits, truth, labels, calibration.sensitivity)
        if sets_triage:
            self._set_triage()
        self._save(calibration)

        after, results = self._stated(logits), []
        for label, true in labels.items():
            columns = self._columns(truth, label)
            now, then = (_accuracy(own[:, columns].max(axis=1), true) for own in (after, before))
            results.append(CalibratedLabel(label, int((true == 1).sum()), *now, *then))
            if now[0] < calibration.sensitivity:
                self.warnings.append(f"{label} reaches a sensitivity of only {now[0]:.2f}.")
        return results

    def _logits(self) -> np.ndarray:
        pairs = zip(self.features, self.entries, strict=True)
        return np.concatenate([self.labeller.logits([own], [entry.flow]) for own, entry in pairs])

    def _stated(self, logits: np.ndarray, thresholds: np.ndarray | None = None) -> np.ndarray:
        own = self.labeller.thresholds if thresholds is None else thresholds
        return self.labeller.chosen(self.labeller.calibrated(logits), own)

    def _columns(self, truth: LabelTruth, label: str) -> list[int]:
        return [n for n, name in enumerate(self.metadata.findings) if name in truth.findings[label]]

    def _add_camera(self) -> None:
        if profile := self.metadata.images:
            means = np.concatenate([*map(image_means, self.features)])
            distances = profile.distances(means)
            if np.median(distances) > FOREIGN:
                raise InputError(
                    "These images are another kind of scan than the model learned from, so no "
                    "threshold can fit it to them. Train a model on them."
                )
            profile = profile.with_others([ImageProfile.of(means[distances <= FOREIGN])])
            self.metadata = self.metadata.model_copy(update={"images": profile})

    def _recentre(self) -> bool:
        """Moves the model's idea of a healthy image to this site's. Returns whether it could."""
        screen, rules = self.model.screen, self.metadata.triage
        if not (screen and rules and rules.centres):
            return False
        if self.healthy.count(True) < LEAST_HEALTHY or self.healthy.count(False) < LEAST_CASES:
            self.warnings.append(
                f"Triage keeps its limits, since new ones need {LEAST_HEALTHY} healthy records and "
                f"{LEAST_CASES} diseased ones."
            )
            return False
        pairs = zip(self.features, self.healthy, strict=True)
        means = [record.float().mean(dim=(0, 1)) for record, is_healthy in pairs if is_healthy]
        shift = torch.stack(means).mean(dim=0) - screen.mean
        self.labeller.model.standardise.mean += shift
        screen.shift(shift)
        return True

    def _labels(self, truth: LabelTruth) -> dict[str, np.ndarray]:
        """Each disease with enough records, the broadest first: 1, 0 or NaN for each record."""
        labels, few = {}, []
        for label in sorted(truth.findings, key=lambda name: (-len(truth.findings[name]), name)):
            true = np.array([truth.rows.get(e.row, {}).get(label) for e in self.entries], float)
            if any(map(self.labeller.scheme.is_normal, truth.findings[label])):
                continue
            if min((true == 1).sum(), (true == 0).sum()) >= LEAST_CASES:
                labels[label] = true
            else:
                few.append(label)
        if few:
            listed = shortened(", ".join(few), 300)
            self.warnings.append(
                f"These have too few records, and keep their thresholds: {listed}."
            )
        return labels

    def _shift_probabilities(
        self, logits: np.ndarray, truth: LabelTruth, label: str, true: np.ndarray
    ) -> None:
        """By the one shift that best explains the labels. Its thresholds move along."""
        labeller, known = self.labeller, ~np.isnan(true)
        outputs, columns = labeller.outputs_of(truth.findings[label]), self._columns(truth, label)
        offsets, step = labeller.model.classify_calibrated.bias, np.zeros(logits.shape[1])
        step[outputs] = 1 / labeller.model.classify_calibrated.weight[outputs].numpy()

        def cost(shift: float) -> float:
            chances = labeller.of_phrases(labeller.calibrated(logits + shift * step))[known]
            absent = (1 - chances[:, columns]).prod(axis=1).clip(1e-6, 1 - 1e-6)
            surprise = -np.log(np.where(true[known] == 1, 1 - absent, absent)).sum()
            return surprise + (shift / SHIFT_SPREAD) ** 2 / 2

        shift = min(SHIFTS, key=cost)
        offsets[outputs] += shift
        labeller.model.classify_threshold.weight[outputs] = torch.tensor(
            _moved(labeller.thresholds[outputs], shift)
        ).float()

    def _set_thresholds(
        self, logits: np.ndarray, truth: LabelTruth, labels: dict[str, np.ndarray], wanted: float
    ) -> None:
        """The highest that reach the sensitivity. An output of two labels takes the lower."""
        usual, found = self.labeller.thresholds, np.full(logits.shape[1], np.inf)
        for label, true in labels.items():
            outputs = self.labeller.outputs_of(truth.findings[label])
            tried, columns = usual.copy(), self._columns(truth, label)
            # A new case is as likely to fall in any gap between these, and there is one gap more.
            cases = int((true == 1).sum())
            needed = min(cases, math.ceil(wanted * (cases + 1)))
            for shift in SHIFTS[::-1]:
                tried[outputs] = _moved(usual[outputs], shift)
                if self._stated(logits, tried)[true == 1][:, columns].any(axis=1).sum() >= needed:
                    break
            found[outputs] = np.minimum(found[outputs], tried[outputs])
        own = self.labeller.model.classify_threshold.weight
        own.copy_(torch.tensor(np.where(np.isfinite(found), found, usual)))

    def _set_triage(self) -> None:
        """A hundred records show little of a rare error, so none of the diseased may be cleared."""
        screen, rules = self.model.screen, self.metadata.triage
        assert screen and rules
        queries = map(Query, self.features, (entry.flow for entry in self.entries))
        limits = health_limits(self.model, screen, queries, self.healthy, 1)
        limits["least_health"] = max(limits["least_health"], rules.least_health)
        if rules.spoiled:
            poorness = [float(screen.poorness(record).max()) for record in self.features]
            limits["most_poorness_to_clear"] = most_poorness_to_clear(poorness, self.healthy)
        self.metadata = self.metadata.model_copy(update={"triage": rules.model_copy(update=limits)})

    def _save(self, calibration: Calibration) -> None:
        calibrations = *self.metadata.calibrations, calibration
        metadata = self.metadata.model_copy(update={"calibrations": calibrations})
        write_file(self.folder / KEYWORD_PREDICTOR, dump_weights(self.labeller.model))
        if self.model.screen:
            write_file(self.folder / SCREEN, dump_weights(self.model.screen))
        write_file(self.folder / METADATA, metadata.model_dump_json(indent=2).encode())
        (self.folder / GATE).unlink(missing_ok=True)  # the gate judged other thresholds


def _moved(thresholds: np.ndarray, shift: float) -> np.ndarray:
    return expit(logit(thresholds.clip(1e-4, 1 - 1e-4)) + shift).clip(1e-3, 0.999).round(4)


def _accuracy(stated: np.ndarray, true: np.ndarray) -> tuple[float, float]:
    return float(stated[true == 1].mean()), float(1 - stated[true == 0].mean())
