"""How long 1,000 resamples of 1,000 synthetic reports take, beside scoring those reports once."""

import time

import numpy as np

from eyescribe.scoring.bootstrap import RESAMPLES, Bootstrap
from eyescribe.scoring.overlap import overlap, tokenised
from eyescribe_data.phantoms.cases import draw_patient
from eyescribe_data.phantoms.reports import report_of
from eyescribe_data.text import Tokenizer

REPORTS = 1000


def main() -> None:
    rng = np.random.default_rng(0)
    reports = [report_of(draw_patient(rng)[0], "en") for _ in range(2 * REPORTS)]
    started = time.perf_counter()
    true = [[report] for report in reports[REPORTS:]]
    tallies = overlap(tokenised(reports[:REPORTS], true, Tokenizer("en").split))
    scored = time.perf_counter()
    estimates = Bootstrap([n // 2 for n in range(REPORTS)]).estimate(*tallies)
    intervals = [estimate.interval for estimate in estimates.values()]
    print(f"Scoring {REPORTS} reports: {scored - started:.2f} s")
    print(
        f"{RESAMPLES} resamples, {len(intervals)} intervals: {time.perf_counter() - scored:.2f} s"
    )


if __name__ == "__main__":
    main()
