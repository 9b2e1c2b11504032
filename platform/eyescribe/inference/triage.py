"""Triage: whether a record is referred, cleared or ungradable. Clearing needs evidence."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from torch import Tensor

from eyescribe.data.encoding import image_means
from eyescribe.inference.bundle import BundleMetadata, TriageRules
from eyescribe.inference.prediction import Decision, Triage
from eyescribe_data.findings.notes import DOUBTS, Doubt
from eyescribe_data.spoiling import FAULTS
from eyescribe_models.screen import Screen

DIGITS = 4
STEEPNESS = 4
"""How fast the score of health falls with novelty above its limit."""
WIDER = 1.3
"""An image up to this far outside the training images is referred, and a farther one withheld."""
SLICES, BAD_SLICES = 8, 0.25
"""From this many images on, this share of them may be bad. Such a record is never cleared."""


@dataclass(frozen=True)
class Verdict:
    reason: Literal["healthy", "finding", "poor_image", "unfamiliar_images"] | Doubt
    abnormal: float
    """From 0 to 1. It ranks records, and is no calibrated probability."""
    distances: np.ndarray | None = None
    """(image, patch): how unlike any healthy patch each is."""
    images: tuple[int, ...] = ()
    """The numbers, from 1, of the images that cannot be graded."""

    @property
    def triage(self) -> Triage:
        return "ungradable" if self.images else "nothing found" if self.is_clear else "refer"

    @property
    def doubt(self) -> Doubt | None:
        return next((doubt for doubt in DOUBTS if doubt == self.reason), None)

    @property
    def is_clear(self) -> bool:
        return self.reason == "healthy"


def new_screen(channels: int, rules: TriageRules) -> Screen:
    return Screen(channels, rules.centres, 1 + len(FAULTS))


def verdict_on(
    metadata: BundleMetadata, screen: Screen | None, features: Tensor, decision: Decision
) -> Verdict:
    """A model with no rules, as an earlier release's has none, never clears a record."""
    rules, means = metadata.triage or TriageRules(), image_means(features)
    far = metadata.images.distances(means) if metadata.images else np.zeros(len(means))
    verdict = Verdict("unable", round(1 - decision.health, DIGITS))
    poorness = screen.poorness(features).cpu().numpy() if screen else np.zeros(len(means))
    if screen and rules.centres:
        distances = screen.distances(features)
        novelty = screen.novelty(distances)
        health = decision.health * min(1, rules.most_novelty / max(novelty, 1e-9)) ** STEEPNESS
        is_novel = novelty > rules.most_novelty or far.max() > 1
        is_sharp = poorness.max() <= rules.most_poorness_to_clear
        is_sure = is_sharp and decision.health > rules.least_health
        verdict = Verdict(
            "unexplained" if is_novel else "healthy" if is_sure else "unsure",
            round(1 - health, DIGITS),
            distances.cpu().numpy(),
        )
    if decision.has_finding:
        verdict = replace(verdict, reason="finding")

    # A spoiled image is far from the training images too, but near their spoiled copies.
    foreign, poor = far > (WIDER if rules.centres else 1), np.zeros(len(means), bool)
    if rules.spoiled:
        is_near = np.min([own.distances(means) for own in rules.spoiled], axis=0) <= 1
        poor = (poorness > rules.most_poorness) & (is_near | ~foreign)
    if not ungradable(foreign | poor):
        return verdict
    if (foreign := foreign & ~poor).any():
        return replace(verdict, reason="unfamiliar_images", images=_numbers(foreign))
    return replace(verdict, reason="poor_image", images=_numbers(poor))


def ungradable(is_bad: np.ndarray) -> tuple[int, ...]:
    """The numbers of the images that stop a draft. A volume or a loop may have a few bad ones."""
    return () if len(is_bad) >= SLICES and is_bad.mean() <= BAD_SLICES else _numbers(is_bad)


def _numbers(chosen: np.ndarray) -> tuple[int, ...]:
    return tuple((np.flatnonzero(chosen) + 1).tolist())


def without_all_clear(decision: Decision, all_clears: Collection[str]) -> Decision:
    findings = [
        replace(one, stated=False) if one.finding in all_clears else one
        for one in decision.findings
    ]
    keywords = [name for name in decision.keywords if name not in all_clears]
    return replace(decision, keywords=keywords, findings=findings)
