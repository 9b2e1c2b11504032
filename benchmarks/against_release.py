"""Today's speed against that of an earlier commit, on the same machine and in one run.

`models` times CMN's and R2Gen's training step and beam search on one thread, with the batch of
`eyescribe_models.benchmark`. `recipe TABLE FLAGS` times `import` and `train best-cpu` from an empty
home: with the earlier commit, and with today's code in each precision that the CPU has.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from statistics import median
from timeit import repeat, timeit

TODAY = Path(__file__).parent.parent
PACKAGES = "platform", "datasets", "models"
REPEATS = 3
PRECISIONS = {"bfloat16": [], "float32": ["--set=encoder.bfloat16=false"]}


def python(tree: Path, *arguments: str, **variables: str) -> dict:
    """Runs Python with the packages of that tree, and gives the JSON that it prints."""
    path = os.pathsep.join(str(tree / package) for package in PACKAGES)
    environment = os.environ | {"PYTHONPATH": path} | variables
    return json.loads(subprocess.check_output([sys.executable, *arguments], env=environment))


def time_model(name: str) -> dict[str, float]:
    """The seconds of a step and of a search, in the precision that this code's training takes."""
    import torch

    from eyescribe.settings import keep_pages
    from eyescribe_models import ModelConfig, build_model
    from eyescribe_models import benchmark as sizes
    from eyescribe_models.generator import Generator
    from eyescribe_models.inputs import FIRST_WORD, Source
    from eyescribe_models.step import Batch, Stepper, TrainableModel

    keep_pages()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = build_model(ModelConfig(name=name), channels=sizes.CHANNELS, classes=sizes.CLASSES)
    assert isinstance(model, Generator)
    products: Callable[[bool], AbstractContextManager] = nullcontext
    precision = torch.float32
    if getattr(model, "is_wide", False):
        from eyescribe_models.precision import bfloat16_products, cpu_has_bfloat16

        products = bfloat16_products
        precision = torch.bfloat16 if cpu_has_bfloat16() else precision
    records = list(torch.randn(sizes.BATCH, 1, sizes.PATCHES, sizes.CHANNELS))
    reports = torch.randint(FIRST_WORD, sizes.CLASSES, (sizes.BATCH, sizes.LENGTH + 1))
    batch = Batch(records, reports.tolist(), (), reports.numel())
    adam = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    stepper = Stepper(TrainableModel(model), adam, precision=precision)

    def search() -> None:
        with products(True):
            model.write(Source.join(records), width=sizes.BEAM, max_length=sizes.LENGTH)

    steps = repeat(lambda: stepper.step(batch), number=1, repeat=1 + REPEATS)
    sizes._forbid_ending(model.eval().requires_grad_(False))
    searches = repeat(search, number=1, repeat=1 + REPEATS)
    return {"step": median(steps[1:]), "search": median(searches[1:])}


def time_recipe(tree: Path, source: list[str], *flags: str) -> float:
    with tempfile.TemporaryDirectory() as home:

        def run() -> None:
            importing = "import", *source, "--name=timed"
            for command in (importing, ("train", "best-cpu", "--data=timed", *flags)):
                python(tree, "-m", "eyescribe", *command, "--json", EYESCRIBE_HOME=home)

        return timeit(run, number=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["models", "recipe", "cmn", "r2gen"])
    parser.add_argument("--commit", default="6d0f775")
    parser.add_argument("--set", action="append", default=[], help="a recipe key, for both")
    options, source = parser.parse_known_args()
    settings = [f"--set={setting}" for setting in options.set]
    if options.what not in ("models", "recipe"):
        print(json.dumps(time_model(options.what)))
        return
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", options.commit, *PACKAGES], cwd=TODAY)
        subprocess.run(["tar", "-x", "-C", earlier := Path(folder)], input=archive, check=True)
        if options.what == "models":
            for name in ("cmn", "r2gen"):
                then, now = (python(tree, __file__, name) for tree in (earlier, TODAY))
                ratios = {f"{part}_times_faster": then[part] / now[part] for part in now}
                print(json.dumps({"model": name, "earlier_s": then, "today_s": now} | ratios))
            return
        from eyescribe_models.precision import cpu_has_bfloat16

        earlier_s = time_recipe(earlier, source, *settings)
        for precision in PRECISIONS if cpu_has_bfloat16() else ["float32"]:
            today_s = time_recipe(TODAY, source, *settings, *PRECISIONS[precision])
            figures = {"earlier_s": earlier_s, "today_s": today_s, "faster": earlier_s / today_s}
            print(json.dumps({"precision": precision} | figures), flush=True)


if __name__ == "__main__":
    main()
