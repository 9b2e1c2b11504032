"""The time and peak memory of `eyescribe score`, and of the retrieval control, at two sizes.

The reports are a dataset's own. Each is joined from halves of two, so that few are alike.
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from commands import scratch_home, seconds, start
from eyescribe.evaluation.neighbours import nearest_neighbours
from eyescribe.settings import Settings

CHANNELS = 1536
"""Those of `best-cpu`."""
TESTED = 0.15


def scoring(reports: list[str], count: int, *flags: str) -> dict[str, float]:
    rng = random.Random(0)
    with scratch_home() as settings:
        files = [settings.home / name for name in ("written.txt", "true.txt")]
        for file in files:
            pairs = (rng.sample(reports, 2) for _ in range(count))
            file.write_text("".join(f"{a[: len(a) // 2]}{b[len(b) // 2 :]}\n" for a, b in pairs))
        started = time.perf_counter()
        with start(settings, "score", *map(str, files), *flags, "--json") as process:
            json.loads(process.stdout.read())
            peak = os.wait4(process.pid, 0)[2].ru_maxrss  # the larger of Python's and Java's
    return {"score_s": time.perf_counter() - started, "score_mib": peak / 1024}


def retrieval(count: int) -> dict[str, float]:
    """The search alone. It is given the training records one by one, as in `evaluate`."""
    rng, tested = np.random.default_rng(0), int(TESTED * count)
    queries = rng.random((tested, CHANNELS), np.float32)
    training = (rng.random(CHANNELS, np.float32) for _ in range(count - tested))
    spent = seconds(lambda: nearest_neighbours(queries, training))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"retrieval_s": spent, "retrieval_mib": peak / 1024}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="one of your datasets")
    parser.add_argument("--records", type=int, nargs="+", default=[15_000, 150_000])
    parser.add_argument("--only-retrieval", action="store_true")
    options, flags = parser.parse_known_args()
    dataset = Settings.from_environment().datasets.open(options.data)
    reports = [" ".join(entry.report.split()) for entry in dataset.entries if entry.report]
    for count in options.records:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            figures = pool.submit(retrieval, count).result()
        if not options.only_retrieval:
            figures |= scoring(reports, count, *flags)
        print(json.dumps({"records": count} | figures), flush=True)


if __name__ == "__main__":
    main()
