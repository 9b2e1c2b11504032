"""An epoch of `cmn-cpu` with the default threads against one, while other programs use every core.

It is timed in the command's own process and under Ray Train.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from commands import copy_of, progress, scratch_home, timed_epochs
from eyescribe.cluster.connect import connect
from eyescribe_data.batches import usable_cpus

ONE_THREAD = "--set=scaling.cpus_per_worker=0.85"


@contextmanager
def other_programs() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(usable_cpus()):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(spinner.kill)
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="one of your datasets")
    parser.add_argument("--every", type=int, default=1, help="use one record in this many")
    options = parser.parse_args()
    with scratch_home() as settings:
        command = (
            "cmn-cpu",
            f"--data={copy_of(options.data, settings, options.every).manifest.name}",
        )
        list(progress(settings, "train", *command, "--set=train.epochs=1"))
        for on_ray in (False, True):
            with connect(settings) if on_ray else nullcontext(), other_programs():
                default_s, one_s = (
                    statistics.fmean(
                        timed_epochs(settings, *command, "--set=train.epochs=4", *own)[0]
                    )
                    for own in ([], [ONE_THREAD])
                )
            figures = {"on_ray": on_ray, "default_s": default_s, "one_thread_s": one_s}
            print(json.dumps(figures | {"ratio": default_s / one_s}), flush=True)


if __name__ == "__main__":
    main()
