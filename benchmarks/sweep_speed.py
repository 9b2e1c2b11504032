"""The `cmn` sweep against its trials one by one, each with its own features and every epoch.

Every command starts in an empty home, with all the cores. Only the sweep needs a cluster.
"""

import argparse
import json
import time
from tempfile import NamedTemporaryFile
from typing import Any

from commands import copy_of, progress, scratch_home
from eyescribe.recipes.sweep import load_sweep

SWEEP = "cmn"


def timed(options: argparse.Namespace, *arguments: str) -> tuple[float, dict[str, Any]]:
    """With the command's result."""
    with scratch_home() as settings:
        dataset = copy_of(options.data, settings, options.every)
        flags = f"--data={dataset.manifest.name}", "--json"
        started = time.perf_counter()
        lines = [line for line, _ in progress(settings, *arguments, *flags)]
        seconds = time.perf_counter() - started
    return seconds, json.loads(next(line for line in lines if line.startswith("{")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="one of your datasets")
    parser.add_argument("--every", type=int, default=1, help="use one record in this many")
    options = parser.parse_args()
    sweep_s, sweep = timed(options, "tune", SWEEP)
    trials, total_s = sweep["trials"], 0.0
    epochs = [trial["epochs"] for trial in trials]
    figures = {"sweep_s": sweep_s, "epochs": epochs, "bleu4": sweep["val"]["bleu4"]}
    print(json.dumps(figures), flush=True)
    with NamedTemporaryFile("w", suffix=".yaml") as recipe:
        print(load_sweep(SWEEP).recipe.model_dump_json(), file=recipe, flush=True)
        for trial in trials:
            flags = [f"--set={key}={value}" for key, value in trial["params"].items()]
            run_s, run = timed(options, "train", recipe.name, *flags)
            total_s += run_s
            print(json.dumps({"run_s": run_s, "bleu4": run["val"]["bleu4"]}), flush=True)
    print(json.dumps({"one_by_one_s": total_s, "ratio": sweep_s / total_s}))


if __name__ == "__main__":
    main()
