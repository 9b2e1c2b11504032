"""`eyescribe --help` against importing Typer, in turns. Each time is the median of 20."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

HELP = [str(Path(sys.executable).with_name("eyescribe")), "--help"]
TYPER = [sys.executable, "-c", "import typer"]


def seconds(command: list[str]) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    turns = [(seconds(HELP), seconds(TYPER)) for _ in range(20)]
    help_s, typer_s = map(statistics.median, zip(*turns, strict=True))
    print(json.dumps({"help_s": help_s, "typer_s": typer_s, "ratio": help_s / typer_s}))
