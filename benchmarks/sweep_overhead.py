"""Where the time of `ray job submit jobs/tune_cmn.py` goes, on a running cluster.

The features are cached first. The start lasts from the submission until a trial takes its first
step. The share is that of the trials' workers in the CPU time of the whole machine, which must be
otherwise idle: so it counts the submitter, the command, Ray and the MLflow server against them.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from commands import IMPORTS, copy_of, progress, scratch_home, seconds, up

CHECKOUT = Path(__file__).parent.parent
WORKERS = "ray::WrappedTra", "ray::ResourceTr", "ray::RayTrainWo"
NOTE = """

def _noted(self, batch, step=Stepper.step):
    Stepper.step = step
    import time
    with open({file!r}, "a") as file:
        print(time.time(), file=file)
    return step(self, batch)


Stepper.step = _noted
"""
"""Added to a copy of the loop. It notes the time of each process's first step."""


def busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system + times.irq + times.softirq


def submit(cluster: psutil.Process, dashboard: str, copy: Path, *flags: str) -> dict[str, float]:
    (noted := copy / "steps").unlink(missing_ok=True)
    command = [str(Path(sys.executable).with_name("ray")), "job", "submit", "--address", dashboard]
    command += ["--", str(copy / "jobs/tune_cmn.py"), *flags]
    workers: dict[int, float] = {}
    started, busy, own = time.time(), busy_seconds(), time.process_time()
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log) as job:
        while job.poll() is None:
            time.sleep(0.5)
            for process in cluster.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if process.name().startswith(WORKERS):
                        workers[process.pid] = sum(process.cpu_times()[:2])
        if job.returncode:
            log.seek(0)
            sys.exit(log.read())
    every = busy_seconds() - busy - (time.process_time() - own)
    return {
        "start_s": min(map(float, noted.read_text().split())) - started,
        "whole_s": time.time() - started,
        "workers_cpu_s": sum(workers.values()),
        "workers_share": sum(workers.values()) / every,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="one of your datasets")
    parser.add_argument("--turns", type=int, default=3, help="of the start")
    parser.add_argument("--start-only", action="store_true")
    options = parser.parse_args()
    with scratch_home() as settings:
        data = f"--data={copy_of(options.data, settings).manifest.name}"
        list(progress(settings, "train", "cmn-cpu", data, "--set=train.epochs=1"))
        for folder in ("jobs", "platform", "datasets", "models"):
            shutil.copytree(CHECKOUT / folder, settings.home / folder)
        with (settings.home / "platform/eyescribe/training/loop.py").open("a") as loop:
            loop.write(NOTE.format(file=str(settings.home / "steps")))
        with up(settings) as (cluster, dashboard):
            job = partial(submit, cluster, dashboard, settings.home, data)
            brief = "--set=sweep.trials=2", "--set=train.epochs=1"
            turns = [
                (job(*brief)["start_s"], seconds(lambda: subprocess.run(IMPORTS, check=True)))
                for _ in range(options.turns)
            ]
            start_s, import_s = map(statistics.median, zip(*turns, strict=True))
            figures = {"start_s": start_s, "import_s": import_s, "ratio": start_s / import_s}
            print(json.dumps(figures), flush=True)
            if not options.start_only:
                print(json.dumps(job()))


if __name__ == "__main__":
    main()
