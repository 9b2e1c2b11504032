"""Starts a job's training and yields its epochs."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

import ray

from eyescribe.cluster.placement import this_node
from eyescribe.training.job import Epoch, Job
from eyescribe.training.relay import Relay
from eyescribe.training.trainer import fit
from eyescribe.training.workspace import Workspace
from eyescribe_data.storage import Location

STOP_TIMEOUT_S = 60


def launch(job: Job, workspace: Workspace) -> Generator[Epoch, None, None]:
    """Every epoch once and in order, beginning with those that the workspace has already.

    Training waits while the caller handles an epoch, and ends there if the generator is closed.
    """
    epochs = workspace.epochs()
    yield from epochs
    if epochs and epochs[-1].last:
        return
    with closing(_published(job, workspace.folder)) as published:
        for epoch in published:
            if epoch.number > len(epochs):
                epochs.append(epoch)
                workspace.write_epochs(epochs)
                yield epoch


def _published(job: Job, folder: Location) -> Generator[Epoch, None, None]:
    # Not in a thread of this process: Ray Train cannot be interrupted there, and a thread that
    # is inside Ray when Ray shuts down crashes the process.
    relay: Any = ray.remote(Relay).options(num_cpus=0, label_selector=this_node()).remote()
    try:
        outcome, pending = relay.run.remote(fit, job, folder), relay.take.remote()
        while ray.wait([pending, outcome])[0] == [pending]:
            yield ray.get(pending)
            pending = relay.take.remote()
        if refusal := ray.get(outcome):
            raise refusal
    except GeneratorExit:
        relay.close.remote()
        ray.wait([outcome], timeout=STOP_TIMEOUT_S)
        raise
    finally:
        ray.kill(relay)  # Ray Train's actors end with their owner
