"""An epoch of `eyescribe train` against the same work in a bare loop, and its padding.

The bare loop has every feature in memory. It trains on the same batches, then writes and scores the
validation reports. It stores and logs nothing.
"""

import argparse
import json
import statistics
import time

import numpy as np
import torch

from commands import copy_of, scratch_home, timed_epochs
from eyescribe.cluster.connect import connect
from eyescribe.cluster.placement import DRIVER_CPUS, LOADER_CPUS, Placement
from eyescribe.recipes.loading import load_recipe
from eyescribe.settings import keep_pages
from eyescribe.training.batches import Schedule
from eyescribe.training.plan import TrainingPlan
from eyescribe.training.prepare import prepare
from eyescribe.training.tasks import ReportTask
from eyescribe_data.batches import batched
from eyescribe_models.step import TrainableModel, update

RECIPE = "cmn-cpu"


def bare_epochs(plan: TrainingPlan, threads: int) -> list[float]:
    keep_pages()  # or the bare loop would lack a gain that has nothing to do with Ray
    torch.set_num_threads(threads)
    torch.manual_seed(plan.recipe.train.seed)
    task, schedule, settings = (
        ReportTask(plan, torch.device("cpu")),
        Schedule(plan, 0, 1),
        plan.recipe.optimizer,
    )
    rows = schedule.rows(1)
    features = dict(zip(rows, map(torch.tensor, plan.inputs.read(rows, threads)), strict=True))
    loss, size, seconds = TrainableModel(task.model), plan.recipe.decoding.batch_size, []
    optimizer = torch.optim.Adam(loss.parameters(), betas=settings.betas, fused=True)
    for epoch in range(1, plan.recipe.train.epochs + 1):
        started = time.perf_counter()
        optimizer.param_groups[0]["lr"] = settings.learning_rate * settings.decay ** (epoch - 1)
        loss.train()
        for step in schedule.steps(epoch):
            examples = [plan.training[n] for n in step.records]
            summed = loss([features[e.row] for e in examples], [e.target for e in examples])
            update(summed / step.global_terms, optimizer, settings.clip_value)
        loss.eval()
        answers = []
        for entries in batched(plan.validation, size):
            answers += task.answer(entries, [features[entry.row] for entry in entries])
        task.judge(answers)
        seconds.append(time.perf_counter() - started)
    return seconds[1:]


def padding(plan: TrainingPlan) -> dict[str, float]:
    """The shares of an epoch's positions that have no target."""
    task, schedule = ReportTask(plan, torch.device("cpu")), Schedule(plan, 0, 1)
    layer, positions = task.model.get_submodule("decoder.0"), {"layers": 0, "attention": 0}

    def count(_: object, inputs: tuple) -> None:
        flat, layout = inputs[:2]
        positions["layers"] += len(flat)
        positions["attention"] += layout.rows * layout.length

    layer.register_forward_pre_hook(count)
    with torch.inference_mode():
        for step in schedule.steps(1):
            blank = [torch.zeros(1, 1, plan.metadata.channels)] * len(step.records)
            TrainableModel(task.model)(blank, [plan.training[n].target for n in step.records])
    return {name: 1 - int(np.sum(schedule.terms)) / total for name, total in positions.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="one of your datasets")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--epochs", type=int, default=5, help="the first is not counted")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--every", type=int, default=1, help="use one record in this many")
    options = parser.parse_args()
    epochs = f"train.epochs={options.epochs}"
    with scratch_home() as settings:
        dataset = copy_of(options.data, settings, options.every)
        for threads in options.threads:
            cpus = f"scaling.cpus_per_worker={threads - LOADER_CPUS - DRIVER_CPUS}"
            flags = f"--data={dataset.manifest.name}", f"--set={epochs}", f"--set={cpus}"
            plan = prepare(
                load_recipe(RECIPE, [epochs]), dataset, settings, Placement(1, threads, 0)
            )
            on_ray, bare = [], []
            for _ in range(options.turns):  # a shared machine's speed drifts
                with connect(settings):
                    on_ray += timed_epochs(settings, RECIPE, *flags)[0]
                bare += bare_epochs(plan, threads)
            ray_s, bare_s = statistics.median(on_ray), statistics.median(bare)
            figures = {
                "threads": threads,
                "ray_s": ray_s,
                "bare_s": bare_s,
                "ratio": ray_s / bare_s,
            }
            print(json.dumps(figures), flush=True)
        print(json.dumps({"padding": padding(plan)}))


if __name__ == "__main__":
    main()
