"""Starts a job's training, starts it again after a loss, and yields its epochs."""

import logging
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import Any

import ray

from eyescribe.cluster.placement import place_again, this_node
from eyescribe.training.failures import Lost, Unplaced
from eyescribe.training.job import Epoch, Job
from eyescribe.training.relay import Relay
from eyescribe.training.trainer import fit
from eyescribe.training.workspace import Workspace
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location

STOP_TIMEOUT_S = 60
RESTARTS = {Lost: 3, Unplaced: 20}
"""In one epoch. Trials that wait for the same room may take it from each other many times."""

log = logging.getLogger(__name__)


def launch(job: Job, workspace: Workspace) -> Generator[Epoch, None, None]:
    """Every epoch once and in order, beginning with those that the workspace has already.

    Training waits while the caller handles an epoch, and ends there if the generator is closed.
    """
    epochs = workspace.epochs()
    yield from epochs
    losses: Counter[type[Lost]] = Counter()
    while not (epochs and job.ends_with(epochs[-1])):
        try:
            with closing(_published(job, workspace.folder)) as published:
                for epoch in published:
                    if epoch.number > len(epochs):
                        epochs.append(epoch)
                        workspace.write_epochs(epochs)
                        losses.clear()
                        yield epoch
            return
        except Lost as loss:
            losses[kind := type(loss)] += 1
            if losses[kind] > RESTARTS[kind]:
                raise InputError(
                    f"Workers were lost {losses[kind]} times in epoch {len(epochs) + 1}. If they "
                    f"ran out of memory, lower scaling.micro_batch. The last time: {loss}"
                ) from None
            job = replace(job, placement=place_again(job.placement, job.recipe.scaling))
            log.warning(f"Starting epoch {len(epochs) + 1} again, on {job.placement}")


def _published(job: Job, folder: Location) -> Generator[Epoch, None, None]:
    # Not in a thread of this process: Ray Train cannot be interrupted there, and a thread that
    # is inside Ray when Ray shuts down crashes the process.
    relay: Any = ray.remote(Relay).options(num_cpus=0, label_selector=this_node()).remote()
    try:
        outcome, pending = relay.run.remote(fit, job, folder), relay.take.remote()
        while ray.wait([pending, outcome])[0] == [pending]:
            yield ray.get(pending)
            pending = relay.take.remote()
        if error := ray.get(outcome):
            raise error
    except GeneratorExit:
        relay.close.remote()
        ray.wait([outcome], timeout=STOP_TIMEOUT_S)
        raise
    finally:
        ray.kill(relay)  # Ray Train's actors end with their owner
