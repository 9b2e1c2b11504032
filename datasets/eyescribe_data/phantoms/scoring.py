"""How a build of a synthetic export compares with its truth."""

import re
from collections import Counter
from collections.abc import Sequence

from eyescribe_data.building.run import Built
from eyescribe_data.phantoms.raw_export import Truth
from eyescribe_data.phantoms.reports import keywords_of, observations_of
from eyescribe_data.record import FLOW_FIELDS

GOOD_IOU = 0.7


def score_build(built: Built, truth: Truth) -> Counter[str]:
    counts: Counter[str] = Counter()
    for case in built.cases:
        for screened in case.frames:
            file, status = screened.frame.file, screened.verdict.status
            if file in truth.unusable:
                counts[f"{truth.unusable[file]} frames {status}"] += 1
            else:
                good = status == "used" and iou(screened.box or (), truth.globes[file]) >= GOOD_IOU
                counts["crops " + ("good" if good else "poor" if status == "used" else status)] += 1
        if not (true := truth.cases.get(str(case.name))):
            continue
        expected = _clauses("".join(observations_of(true, "zh"))) | set(keywords_of(true, "zh"))
        right = "exact" if _clauses(case.text) == expected else "wrong"
        counts[f"texts {right if case.verdict.status == 'used' else case.verdict.status}"] += 1
        held = {reading.artery for reading in case.readings if reading.verdict.status == "held"}
        for name in FLOW_FIELDS:
            if (value := (case.flow or {}).get(name)) is not None:
                counts[f"flow values {'exact' if value == true.blood_flow[name] else 'wrong'}"] += 1
            else:
                counts[
                    f"flow values {'held' if held & {name[:-3].rstrip('_'), None} else 'lost'}"
                ] += 1

    stored = " ".join(f"{e.id} {e.patient_id} {e.report}" for e in built.dataset.entries)
    planted = [value for person in truth.people for value in person]
    counts["identifiers planted"] = len(planted)
    counts["identifiers surviving"] = sum(value in stored for value in planted)
    return counts


def iou(a: Sequence[float], b: Sequence[float]) -> float:
    def area(left: float, top: float, right: float, bottom: float) -> float:
        return max(right - left, 0) * max(bottom - top, 0)

    shared = area(*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:]))
    return shared / (area(*a) + area(*b) - shared)


def _clauses(text: str) -> set[str]:
    return set(re.findall("[^，。]+", text))
