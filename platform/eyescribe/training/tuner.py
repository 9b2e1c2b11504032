"""A sweep's search space, sampler and early stopping, in Ray Tune's terms."""

import logging
import os
from collections.abc import Sequence
from itertools import count
from typing import Any

import optuna
import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from eyescribe.recipes.search import Range, Search
from eyescribe.recipes.sweep import Sweep
from eyescribe.training.trial import OBJECTIVE
from eyescribe_data.storage import Location


def trial_name(number: int) -> str:
    return f"trial-{number}"


def build_tuner(
    sweep: Sweep,
    trainable: type[tune.Trainable],
    callback: tune.Callback,
    *,
    concurrent: int,
    folder: Location,
    earlier: Sequence[dict[str, Any]],
) -> tune.Tuner:
    """The `earlier` points of a resumed sweep come first again, under the same names."""
    os.environ["TUNE_DISABLE_SIGINT_HANDLER"] = "1"  # it would pass Ctrl-C off as the end
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # the callback reports failures
    search, numbers = sweep.search, count(1)
    # Trials are driven from this node, which may have no CPUs, so that they outlive any other.
    # Tune refuses a trial that asks for nothing.
    here = tune.PlacementGroupFactory([{f"node:{ray.util.get_node_ip_address()}": 0.001}])
    return tune.Tuner(
        tune.with_resources(trainable, here),
        param_space={key: _domain(values, search.grid) for key, values in search.space.items()},
        tune_config=tune.TuneConfig(
            metric=OBJECTIVE,
            mode="max",
            search_alg=None if search.grid else _optuna(search, earlier),
            scheduler=_asha(sweep) if search.early_stopping else None,
            num_samples=1 if search.grid else search.trials,
            max_concurrent_trials=concurrent,
            trial_name_creator=lambda _: trial_name(next(numbers)),
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=folder.path,
            storage_filesystem=folder.filesystem,
            callbacks=[callback],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),  # Train makes them
            verbose=0,
        ),
    )


def _domain(values: list[Any] | Range, grid: bool) -> Any:
    if isinstance(values, list):
        return tune.grid_search(values) if grid else tune.choice(values)
    low, high = values.low, values.high
    if isinstance(low, int) and isinstance(high, int):
        return (tune.lograndint if values.log else tune.randint)(low, high + 1)
    return (tune.loguniform if values.log else tune.uniform)(low, high)


def _optuna(search: Search, earlier: Sequence[dict[str, Any]]) -> OptunaSearch:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # Optuna's ten random starts would be the whole of a small sweep.
    random_starts = min(10, max(2, search.trials // 2))
    seed = search.seed + len(earlier)  # the same seed would draw the earlier points again
    sampler = optuna.samplers.TPESampler(n_startup_trials=random_starts, seed=seed)
    return OptunaSearch(sampler=sampler, points_to_evaluate=list(earlier))


def _asha(sweep: Sweep) -> ASHAScheduler:
    longest = max(recipe.train.epochs for recipe in sweep.corners())
    return ASHAScheduler(
        max_t=longest,
        grace_period=min(sweep.search.grace_epochs, longest),
        reduction_factor=sweep.search.reduction_factor,
        stop_last_trials=False,
    )
