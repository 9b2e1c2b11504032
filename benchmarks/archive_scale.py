"""The time and peak memory of an import from Orthanc, at two sizes, and of a second import.

Each study has three synthetic images and a structured report. It needs Debian's Orthanc.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

import numpy as np

from commands import scratch_home, start
from eyescribe.settings import Settings
from eyescribe_data import phantoms
from eyescribe_data.images import decode

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from pacs import CREDENTIALS, Orthanc, Study

PHANTOMS, STUDY_INSTANCES = 100, 4


def fill(orthanc: Orthanc, numbers: range) -> None:
    records = list(phantoms.generate(PHANTOMS, "en"))
    scans = [np.asarray(decode(record.images[0]).convert("L")) for record in records]
    for number in numbers:
        study, own = Study(number), number % PHANTOMS
        for place, eye in enumerate("LLR"):
            pixels = scans[own].copy()
            pixels[0, :3] = number % 256, number // 256, place  # so that no two are the same
            orthanc.add(study.image(pixels, eye))
        orthanc.add(study.report(f"Both eyes: {', '.join(records[own].keywords)}. " * 10))


def measure(orthanc: Orthanc, settings: Settings) -> dict[str, float]:
    started, asked = time.perf_counter(), ("import", f"dicomweb+{orthanc.url}", "--name=scale")
    process = start(settings, *asked, "--modality=OP", "--json")
    result = json.load(process.stdout)
    _, _, usage = os.wait4(process.pid, 0)
    figures = {key: result[key] for key in ("records", "rejected", "fetched")}
    seconds = round(time.perf_counter() - started, 1)
    return figures | {"seconds": seconds, "peak_mib": usage.ru_maxrss >> 10}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, nargs="+", default=[1_000, 10_000])
    os.environ.update(CREDENTIALS)
    for instances in parser.parse_args().instances:
        with scratch_home() as settings, Orthanc(settings.home / "orthanc") as orthanc:
            studies = instances // STUDY_INSTANCES
            for numbers in (range(studies), range(studies, studies + 10)):
                fill(orthanc, numbers)
                held = {"instances": STUDY_INSTANCES * numbers.stop}
                print(json.dumps(held | measure(orthanc, settings)), flush=True)


if __name__ == "__main__":
    main()
