"""The epoch time and the worker's memory of `cmn-cpu` on Ray, at two sizes of synthetic data."""

import argparse
import json
import statistics
from dataclasses import replace
from itertools import cycle

from commands import scratch_home, timed_epochs
from eyescribe.cluster.connect import connect
from eyescribe_data import phantoms
from eyescribe_data.phantoms.reports import DICTIONARY

PHANTOMS, EPOCHS = 200, 4
VALIDATED = 8
"""One record in this many."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[600, 6_000])
    drawn = list(phantoms.generate(PHANTOMS, "zh"))
    for count in parser.parse_args().records:
        records = (
            replace(record, id=str(n), patient_id=str(n), split="train" if n % VALIDATED else "val")
            for n, record in zip(range(count), cycle(drawn), strict=False)
        )
        with scratch_home() as settings:
            settings.datasets.add("scale", records, language="zh", dictionary=DICTIONARY["zh"])
            flags = "--data=scale", f"--set=train.epochs={EPOCHS}"
            with connect(settings):
                seconds, memory = timed_epochs(settings, "cmn-cpu", *flags)
        figures = {"records": count, "epoch_s": statistics.fmean(seconds), "worker_mib": memory}
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
