"""The `cmn` sweep against its trials one by one, each with its own features and every epoch.

Every command starts in an empty home, with a cluster of its own and all the cores.
"""

import argparse
import json
import time
from typing import Any

from commands import copy_of, progress, scratch_home


def timed(data: str, *arguments: str) -> tuple[float, dict[str, Any]]:
    """With the command's result."""
    with scratch_home() as settings:
        flags = f"--data={copy_of(data, settings).manifest.name}", "--json"
        started = time.perf_counter()
        lines = [line for line, _ in progress(settings, *arguments, *flags)]
        seconds = time.perf_counter() - started
    return seconds, json.loads(next(line for line in lines if line.startswith("{")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="one of your datasets")
    data = parser.parse_args().data
    sweep_s, sweep = timed(data, "tune", "cmn")
    trials, total_s = sweep["trials"], 0.0
    epochs = [trial["epochs"] for trial in trials]
    print(json.dumps({"sweep_s": sweep_s, "epochs": epochs, "bleu4": sweep["val"]["bleu4"]}))
    for trial in trials:
        flags = [f"--set={key}={value}" for key, value in trial["params"].items()]
        run_s, run = timed(data, "train", "cmn-cpu", *flags)
        total_s += run_s
        print(json.dumps({"run_s": run_s, "bleu4": run["val"]["bleu4"]}), flush=True)
    print(json.dumps({"one_by_one_s": total_s, "ratio": sweep_s / total_s}))


if __name__ == "__main__":
    main()
