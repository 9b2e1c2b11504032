"""Whether drafts state just the decided findings, and name the eye that they are given.

Each test record is drafted for the left eye, the right and neither. The top corners are blacked
out, since that is where a scanner, or a phantom, marks the side.

python benchmarks/draft_faithfulness.py MODEL DATASET
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from eyescribe import Predictor
from eyescribe.inference.bundle import read_metadata
from eyescribe.settings import Settings
from eyescribe_data.findings.sides import MENTIONED_SIDE, sides_of
from eyescribe_data.images import decode

CORNER = 0.2


def unmarked(content: bytes) -> np.ndarray:
    pixels = np.array(decode(content))
    rows, columns = (round(CORNER * length) for length in pixels.shape[:2])
    pixels[:rows, :columns] = pixels[:rows, -columns:] = 0
    return pixels


def main(model: str, data: str) -> None:
    predictor, scheme = Predictor(model), read_metadata(Path(model)).labels
    assert scheme
    counts: Counter[str] = Counter()
    records = Settings.from_environment().datasets.open(data).records()
    for record in (record for record in records if record.split == "test"):
        images = [*map(unmarked, record.images)]
        for eye in ("left", "right", None):
            draft = predictor.predict(images, eye=eye, flow=record.blood_flow, anyway=True)
            named = {side for m in MENTIONED_SIDE.finditer(draft.text) for side in sides_of(m)}
            decided = {finding.finding for finding in draft.findings if finding.stated}
            counts["drafts"] += 1
            counts["state just the decided findings"] += scheme.read(draft.text).keys() == decided
            counts["name just the given eye, or none"] += named == {eye} - {None}
    print(", ".join(f"{count} {what}" for what, count in counts.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])
