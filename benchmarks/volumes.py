"""Whether a lesion in 2 of a volume's 24 slices is found, and what 128 slices cost.

The volumes are synthetic: each is stacked from the single B-scans of one split of a dataset. One
model learns from the single scans, and another from stacks that have only the volume's label.

python benchmarks/volumes.py DATASET FINDING
"""

import io
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch

import eyescribe
from eyescribe.inference.predictor import Model, Query
from eyescribe.settings import Settings, guard_this_process
from eyescribe_data.images import decode
from eyescribe_data.record import Record

SLICES, DISEASED = 24, 2
VOLUMES = {"train": 160, "val": 20, "test": 200}
LARGE, SLICE_SIZE = 128, (512, 1024)
MEASURED = """
import sys, eyescribe
eyescribe.Predictor(sys.argv[1]).predict(sys.argv[2], anyway=True)
print([line for line in open("/proc/self/status") if "VmHWM" in line][0].split()[1])
"""


def stacks(scans: Sequence[Record], finding: str, split: str) -> Iterator[list[Record]]:
    """Every second one has the finding."""
    rng, own = random.Random(0), [scan for scan in scans if scan.split == split]
    sick, well = ([s for s in own if (finding in s.keywords) == has] for has in (True, False))
    for number in range(VOLUMES[split]):
        count = DISEASED * (number % 2)
        stack = rng.choices(sick, k=count) + rng.sample(well, SLICES - count)
        yield rng.sample(stack, SLICES)


def accuracy(bundle: str, scans: Sequence[Record], finding: str) -> dict[str, float]:
    """Each scan is encoded once, since a slice's features do not depend on its volume."""
    model, tests = Model(Path(bundle), "cpu"), [scan for scan in scans if scan.split == "test"]
    features = {scan.id: model.features([scan.images])[0] for scan in tests}
    found, withheld = [], 0
    for stack in stacks(scans, finding, "test"):
        query = Query(torch.cat([features[scan.id] for scan in stack]), files=1)
        found.append(finding in (answer := model.draft([query])[0].prediction).keywords)
        withheld += answer.abstained
    half = len(found) / 2
    rates = {"sensitivity": sum(found[1::2]) / half, "specificity": 1 - sum(found[::2]) / half}
    sick = sum(finding in scan.keywords for scan in tests)
    return rates | {"withheld": withheld, "test scans": len(tests), "with the finding": sick}


def cost(bundle: str, scans: Sequence[Record]) -> dict[str, float]:
    """Of one file of 128 slices, in a process of its own."""
    first, *others = (decode(s.images[0]).convert("L").resize(SLICE_SIZE) for s in scans[:LARGE])
    first.save(content := io.BytesIO(), "TIFF", save_all=True, append_images=others)
    with tempfile.NamedTemporaryFile(suffix=".tif") as file:
        file.write(content.getvalue())
        file.flush()
        started = time.perf_counter()
        peak = subprocess.check_output([sys.executable, "-c", MEASURED, bundle, file.name])
    return {"seconds": round(time.perf_counter() - started), "peak GB": int(peak) * 1024 / 1e9}


def main(data: str, finding: str) -> None:
    guard_this_process()
    datasets = Settings.from_environment().datasets
    scans = list(datasets.open(data).records())
    single = eyescribe.train("best-cpu", data=data).model
    print("From single scans:", json.dumps(accuracy(single, scans, finding)), flush=True)
    print(f"{LARGE} slices:", json.dumps(cost(single, scans)), flush=True)

    def volume(name: str, stack: list[Record]) -> Record:
        label = max(stack, key=lambda scan: finding in scan.keywords)
        return replace(label, id=name, patient_id=name, images=[s.images[0] for s in stack])

    volumes = (
        volume(f"{split}-{n}", stack)
        for split in ("train", "val")
        for n, stack in enumerate(stacks(scans, finding, split))
    )
    datasets.add(f"{data}-volumes", volumes, language="en", synthetic=True)
    whole = eyescribe.train("best-cpu", data=f"{data}-volumes").model
    print("From volumes:", json.dumps(accuracy(whole, scans, finding)))


if __name__ == "__main__":
    main(*sys.argv[1:])
