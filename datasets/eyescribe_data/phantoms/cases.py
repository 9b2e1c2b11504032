"""What is wrong with a synthetic eye. The scan and the report are both made from this."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from eyescribe_data.record import Eye


class Finding(StrEnum):
    MILD_OPACITY = "mild vitreous opacity"
    OPACITY = "vitreous opacity"
    HAEMORRHAGE = "vitreous haemorrhage"
    PVD = "posterior vitreous detachment"
    DETACHMENT = "retinal detachment"
    STAPHYLOMA = "posterior staphyloma"
    MASS = "choroidal mass"
    LOW_FLOW = "reduced retinal artery flow"
    """Shows in the flow values and nowhere in the image."""


# An eye has at most one finding of each group. The shares are chosen so that a small set has
# enough of each; they are not prevalences.
_GROUPS = (
    {Finding.MILD_OPACITY: 0.17, Finding.OPACITY: 0.25, Finding.HAEMORRHAGE: 0.2},
    {Finding.PVD: 0.24, Finding.DETACHMENT: 0.2},
    {Finding.STAPHYLOMA: 0.18, Finding.MASS: 0.12},
    {Finding.LOW_FLOW: 0.2},
)
_PEAK_VELOCITY = {"oa": 33.0, "cra": 11.0, "pca": 14.0}  # cm/s
_BOTH_EYES_SHARE = 0.92
STYLES = 2


@dataclass(frozen=True)
class Phantom:
    eye: Eye
    findings: tuple[Finding, ...]
    blood_flow: dict[str, float | None]
    style: int
    """Which of several wordings this patient's reports use."""


def draw_patient(rng: np.random.Generator) -> list[Phantom]:
    eyes: list[Eye] = ["right", "left"]
    if rng.random() > _BOTH_EYES_SHARE:
        eyes.pop(rng.integers(2))
    style = int(rng.integers(STYLES))
    cases = []
    for eye in eyes:
        findings = _draw_findings(rng)
        cases.append(Phantom(eye, findings, _draw_flow(rng, Finding.LOW_FLOW in findings), style))
    return cases


def _draw_findings(rng: np.random.Generator) -> tuple[Finding, ...]:
    findings: list[Finding] = []
    for group in _GROUPS:
        chosen = rng.choice(len(group) + 1, p=[*group.values(), 1 - sum(group.values())])
        findings += list(group)[chosen : chosen + 1]
    return tuple(findings)


def _draw_flow(rng: np.random.Generator, low: bool) -> dict[str, float | None]:
    flow: dict[str, float | None] = {}
    for artery, usual in _PEAK_VELOCITY.items():
        reduced = low and artery == "cra"
        peak = round(usual * rng.lognormal(0, 0.11) * (0.5 if reduced else 1), 1)
        end = round(peak * (1 - rng.normal(0.8 if reduced else 0.68, 0.03)), 1)
        resistance = round((peak - end) / peak, 2)
        flow |= {f"{artery}_psv": peak, f"{artery}_edv": end, f"{artery}_ri": resistance}
    return flow
