"""One epoch of `cmn-cpu` on 40 records from an empty home, against importing its libraries.

The two are timed in turns, and each time is the median. Only the 40 records are in the home.
"""

import argparse
import json
import statistics
import subprocess
from dataclasses import replace
from itertools import islice

from commands import IMPORTS, progress, scratch_home, seconds
from eyescribe.settings import Settings, guard_this_process
from eyescribe_data.dataset import Dataset

RECORDS, VALIDATED = 40, 8


def first_run(dataset: Dataset) -> float:
    records = (
        replace(record, split="val" if n < VALIDATED else "train")
        for n, record in enumerate(islice(dataset.records(), RECORDS))
    )
    with scratch_home() as settings:
        settings.datasets.add("few", records, language=dataset.manifest.language)
        command = "train", "cmn-cpu", "--data=few", "--set=train.epochs=1"
        return seconds(lambda: list(progress(settings, *command)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="one of your datasets")
    parser.add_argument("--turns", type=int, default=5)
    options = parser.parse_args()
    guard_this_process()
    dataset = Settings.from_environment().datasets.open(options.data)
    turns = [
        (first_run(dataset), seconds(lambda: subprocess.run(IMPORTS, check=True)))
        for _ in range(options.turns)
    ]
    train_s, import_s = map(statistics.median, zip(*turns, strict=True))
    print(json.dumps({"train_s": train_s, "import_s": import_s, "ratio": train_s / import_s}))


if __name__ == "__main__":
    main()
