"""Which workspace a command takes up, and when an unfinished run is in its way."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from itertools import chain, count
from typing import Any

from eyescribe.leases import Leases
from eyescribe.recipes.loading import flatten
from eyescribe.recipes.search import Search
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import OUTCOME_TAG, Outcome
from eyescribe.training.job import Job
from eyescribe.training.workspace import Intent, Workspace
from eyescribe_data.errors import InputError

LISTED_CHANGES = 8


class Unfinished(Enum):
    """What to do about unfinished runs of the same recipe name and dataset name."""

    RESUME = auto()
    """If their settings or records differ, refuse."""
    DISCARD = auto()
    KEEP = auto()
    """Resume an equal one, and start beside any other."""


@contextmanager
def claim(
    settings: Settings,
    experiment: Experiment,
    job: Job,
    search: Search | None,
    unfinished: Unfinished,
) -> Iterator[Workspace]:
    """The workspace of this job, which is deleted once the block has succeeded."""
    leases, intent = Leases(settings), _intent(job, search)
    digest = _digest(job, intent)
    idle = [
        workspace
        for workspace in Workspace.every(settings)
        if (theirs := workspace.intent())
        and theirs.subject == intent.subject
        and not leases.is_held(workspace.key)
    ]
    if unfinished is Unfinished.DISCARD:
        while idle:
            idle.pop().folder.delete_folder()
    equal = [workspace.key for workspace in idle if workspace.key.startswith(digest)]
    if unfinished is Unfinished.RESUME and not equal:
        for workspace in idle:
            _refuse_if_interrupted(workspace, intent, experiment)

    # A lease that is held means that the same command is running now, and this is a second run.
    for key in chain(equal, (f"{digest}-{n}" for n in count(1))):
        with leases.hold(key) as held:
            if held:
                workspace = Workspace(settings.storage / "runs" / key, key)
                if (done := len(workspace.epochs())) > job.recipe.train.epochs:
                    raise InputError(
                        f"The unfinished {intent.subject} has {done} epochs already. Set "
                        f"train.epochs to {done} or more, or give that run up with --fresh."
                    )
                workspace.write_intent(intent)
                yield workspace
                workspace.folder.delete_folder()
                return


def _intent(job: Job, search: Search | None) -> Intent:
    """The number of workers decides no result, and a lone run can be given more epochs."""
    free = ("scaling.", "tracking.", *(() if search else ["train.epochs"]))
    facts: dict[str, Any] = {k: v for k, v in flatten(job.recipe).items() if not k.startswith(free)}
    if search:
        searched = search.model_dump(mode="json", exclude={"max_concurrent"})
        facts |= {f"sweep.{key}": value for key, value in searched.items()}
    data = job.card.dataset
    return Intent(
        subject=f"{'sweep' if search else 'run'} of {job.recipe.name} on {data.name}",
        facts={"--data": data.reference} | {key: str(value) for key, value in facts.items()},
    )


def _digest(job: Job, intent: Intent) -> str:
    """Of all that decides the result, so that no run ever continues another's weights."""
    card = job.card.model_dump_json(exclude={"recipe"})
    digest = hashlib.sha256(f"{intent.model_dump_json()}{card}{job.encoder_weights}".encode())
    for vector in job.word_vectors.values():
        digest.update(vector.tobytes())
    for stage in (job, job.first):
        if stage and stage.inheritance:
            digest.update(stage.inheritance.weights)
    return digest.hexdigest()[:16]


def _refuse_if_interrupted(workspace: Workspace, intent: Intent, experiment: Experiment) -> None:
    """A run that failed is not in the way: changing its recipe is the remedy."""
    ledger, theirs = workspace.ledger(), workspace.intent()
    run = ledger and experiment.find(ledger.run_id)
    if not (run and theirs and workspace.has_epochs()):
        return
    if run.data.tags.get(OUTCOME_TAG) == Outcome.FAILED:
        return
    changes = [
        f"{key} was {theirs.facts.get(key)} and is {value}"
        for key, value in intent.facts.items()
        if theirs.facts.get(key) != value
    ]
    other_files = "its --init model, encoder weights, word vectors or lexicon differ"
    raise InputError(
        f"The unfinished {intent.subject} ({run.info.run_id}) cannot be resumed like this: "
        f"{'; '.join(changes[:LISTED_CHANGES]) or other_files}. Run it as it was, give it up "
        "with --fresh, or start another beside it with --set name=NAME."
    )
