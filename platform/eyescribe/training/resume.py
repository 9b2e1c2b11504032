"""The working files of an unfinished run, by which the same command takes it up again.

runs/<key>/intent.json   what was asked for
runs/<key>/run.json      its MLflow run
runs/<key>/epochs.json   its epochs so far
runs/<key>/best-7/       the weights and validation reports of its best epoch
runs/<key>/epoch-9/      its latest checkpoint
runs/<key>/trial-1/      for a sweep: the same again, a folder a trial
runs/<key>/fold-1/       for a cross-validation: likewise, a folder a fold
runs/<key>/keyword-predictor/   and for a keyword predictor that is trained first
"""

import hashlib
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, count
from typing import TYPE_CHECKING, Any

from eyescribe import migrations
from eyescribe.recipes.loading import changed_settings, deciding_settings
from eyescribe.recipes.schema import Recipe
from eyescribe.recipes.sweep import Search
from eyescribe.settings import Settings, tune_process
from eyescribe.tracking.layout import OUTCOME_TAG, Outcome
from eyescribe.tracking.leases import Leases
from eyescribe.training.plan import Epoch, History, TrainingPlan
from eyescribe_data.dataset import Dataset
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location

if TYPE_CHECKING:  # trials use this module, and must not wait for MLflow
    from eyescribe.tracking.experiment import Experiment

LISTED_CHANGES = 8
# Stored keys hash these fields, so one that a later release adds must stay out of this set.
_HASHED_METADATA = {"format_version", "dataset", "earlier_datasets", "channels", "language"}
_HASHED_METADATA |= {"dictionary", "vocabulary", "keywords", "flow", "images"}


class RunId(Document):
    """The MLflow run of a workspace."""

    run_id: str
    values: dict[str, Any]
    """A trial's point in the search space."""


class RunSpec(Document):
    """What a command asked for."""

    subject: str
    """Such as "run of cmn-cpu on clinic"."""
    facts: dict[str, str]
    """What a command that resumes it must repeat."""


@dataclass(frozen=True)
class Workspace:
    folder: Location
    key: str = ""
    """The key of the lease on it, which its children share."""

    @classmethod
    def every(cls, settings: Settings) -> list["Workspace"]:
        runs = settings.storage / "runs"
        return [cls(runs / key, key) for key in runs.names() if not key.startswith(".")]

    def child(self, name: str) -> "Workspace":
        return Workspace(self.folder / name, self.key)

    def clear(self) -> None:
        """Deletes all but its spec."""
        spec = self.spec()
        self.folder.delete_folder()
        if spec:
            self.write_spec(spec)

    def spec(self) -> RunSpec | None:
        file = self.folder / "intent.json"
        return parse_json(RunSpec, file.read(), str(file)) if file.exists() else None

    def write_spec(self, spec: RunSpec) -> None:
        (self.folder / "intent.json").write(spec.model_dump_json().encode())

    def stored_run(self) -> RunId | None:
        file = self.folder / "run.json"
        return parse_json(RunId, file.read(), str(file)) if file.exists() else None

    def write_run(self, run_id: str, values: dict[str, Any]) -> None:
        stored_run = RunId(run_id=run_id, values=values)
        (self.folder / "run.json").write(stored_run.model_dump_json().encode())

    def epochs(self) -> list[Epoch]:
        file = self.folder / "epochs.json"
        return parse_json(History, file.read(), str(file)).epochs if file.exists() else []

    def has_epochs(self) -> bool:
        """Whether it, or one of its children, has finished an epoch."""
        children = (n for n in self.folder.names() if n.startswith(("trial-", "fold-", "keyword-")))
        return bool(self.epochs()) or any(self.child(name).has_epochs() for name in children)

    def write_epochs(self, epochs: list[Epoch]) -> None:
        (self.folder / "epochs.json").write(History(epochs=epochs).model_dump_json().encode())


def launch(plan: TrainingPlan, workspace: Workspace) -> Generator[Epoch, None, None]:
    """Every epoch once and in order, beginning with those that the workspace has already.

    Training waits while the caller handles an epoch, and ends there if the generator is closed.
    """
    epochs = workspace.epochs()
    yield from epochs
    if epochs and plan.ends_with(epochs[-1]):
        return
    # Each takes seconds to import, and a process needs only one of them.
    if plan.placement.in_process:
        from eyescribe.training.loop import train_in_process

        training = train_in_process(plan, workspace.folder)
    else:
        from eyescribe.training.ray_train import train_on_cluster

        training = train_on_cluster(plan, workspace.folder, len(epochs))
    with closing(training):
        for epoch in training:
            if epoch.number > len(epochs):
                epochs.append(epoch)
                workspace.write_epochs(epochs)
                yield epoch


def finish(plan: TrainingPlan, workspace: Workspace) -> str | None:
    """Train a run to its end.

    As a Ray task. It returns a user's mistake, which Ray would wrap in a traceback.
    """
    tune_process()
    try:
        deque(launch(plan, workspace), maxlen=0)
    except InputError as error:
        return str(error)
    return None


class Unfinished(Enum):
    """What to do about unfinished runs of the same recipe name, dataset name and seed."""

    RESUME = auto()
    """If their settings or records differ, refuse."""
    DISCARD = auto()
    """Give up the one that is most like this."""
    KEEP = auto()
    """Resume an equal one, and start beside any other."""


@contextmanager
def claim(
    settings: Settings,
    experiment: "Experiment",
    plan: TrainingPlan,
    search: Search | None,
    unfinished: Unfinished,
    kind: str = "run",
) -> Iterator[Workspace]:
    """The workspace of this plan, which is deleted once the block has succeeded."""
    leases, spec = Leases(settings), _spec(plan, search, "sweep" if search else kind)
    digest = _digest(plan, spec)
    idle = {
        workspace: theirs
        for workspace in Workspace.every(settings)
        if (theirs := workspace.spec())
        and theirs.subject == spec.subject
        and "train.seed" not in _changes(spec, theirs)
        and not leases.is_held(workspace.key)
    }
    if unfinished is Unfinished.DISCARD:
        changes = {workspace: len(_changes(spec, theirs)) for workspace, theirs in idle.items()}
        for workspace in [w for w in changes if changes[w] == min(changes.values())]:
            del idle[workspace]
            workspace.folder.delete_folder()
    # Each key is checked against its own spec, which may have fewer settings than today's.
    equal = [
        workspace.key
        for workspace, theirs in idle.items()
        if not _changes(spec, theirs) and workspace.key.startswith(_digest(plan, theirs))
    ]
    if unfinished is Unfinished.RESUME and not equal:
        for workspace in idle:
            _refuse_if_interrupted(workspace, spec, experiment)

    # A lease that is held means that the same command is running now, and this is a second run.
    for key in chain(equal, (f"{digest}-{n}" for n in count(1))):
        with leases.hold(key) as held:
            if held:
                workspace = Workspace(settings.storage / "runs" / key, key)
                if (done := len(workspace.epochs())) > plan.recipe.train.epochs:
                    raise InputError(
                        f"The unfinished {spec.subject} has {done} epochs already. Set "
                        f"train.epochs to {done} or more, or give that run up with --fresh."
                    )
                if not workspace.spec():
                    workspace.write_spec(spec)
                yield workspace
                workspace.folder.delete_folder()
                return


def as_resumed(dataset: Dataset, recipe: Recipe, settings: Settings) -> Dataset:
    """The dataset as the unfinished run or sweep that this recipe would resume saw it."""
    return migrations.as_begun(dataset, unfinished_facts(recipe, dataset, settings))


def unfinished_facts(recipe: Recipe, dataset: Dataset, settings: Settings) -> list[dict[str, str]]:
    """The facts of each unfinished run or sweep of this recipe's name and seed, on this dataset."""
    subject, seed = f" of {recipe.name} on {dataset.manifest.name}", str(recipe.train.seed)
    specs = filter(None, (workspace.spec() for workspace in Workspace.every(settings)))
    own = (spec.facts for spec in specs if spec.subject.endswith(subject))
    return [facts for facts in own if facts["train.seed"] == seed]


def _spec(plan: TrainingPlan, search: Search | None, kind: str) -> RunSpec:
    facts = {"--data": plan.metadata.data_reference} | _facts(plan.recipe, search)
    if kind == "run":  # a lone run can be given more epochs
        del facts["train.epochs"]
    subject = f"{kind} of {plan.recipe.name} on {plan.metadata.data_name}"
    return RunSpec(subject=subject, facts=facts)


def _facts(recipe: Recipe, search: Search | None) -> dict[str, str]:
    searched = search.model_dump(mode="json", exclude={"max_concurrent"}) if search else {}
    return deciding_settings(recipe) | {f"sweep.{k}": str(v) for k, v in searched.items()}


def _changes(ours: RunSpec, theirs: RunSpec) -> dict[str, str | None]:
    changes = changed_settings(ours.facts, theirs.facts, _facts(Recipe(), Search(space={})))
    free = migrations.free_settings(theirs.facts)
    return {key: value for key, value in changes.items() if key not in free}


def _digest(plan: TrainingPlan, spec: RunSpec) -> str:
    """A hash of all that decides the result, so that no run ever continues another's weights."""
    hashed = plan.metadata
    if known := hashed.keywords:  # stored keys count only the records that have a keyword
        records = sum(bool(example.target) for example in (plan.first or plan).training)
        hashed = hashed.model_copy(
            update={"keywords": known.model_copy(update={"records": records})}
        )
    metadata = hashed.model_dump_json(include=_HASHED_METADATA)
    digest = hashlib.sha256(f"{spec.model_dump_json()}{metadata}{plan.encoder_weights}".encode())
    for data in hashed.other_datasets:
        digest.update(data.fingerprint.encode())
    if hashed.labels:
        digest.update(hashed.labels.model_dump_json().encode())
    if hashed.template:
        digest.update(hashed.template.model_dump_json().encode())
    for vector in plan.word_vectors.values():
        digest.update(vector.tobytes())
    for stage in (plan, plan.first):
        if stage and stage.earlier_weights:
            digest.update(stage.earlier_weights.weights)
    return digest.hexdigest()[:16]


def _refuse_if_interrupted(workspace: Workspace, spec: RunSpec, experiment: "Experiment") -> None:
    """A run that failed is not in the way: changing its recipe is the remedy."""
    stored_run, theirs = workspace.stored_run(), workspace.spec()
    run = stored_run and experiment.find(stored_run.run_id)
    if not (run and theirs and workspace.has_epochs()):
        return
    if run.data.tags.get(OUTCOME_TAG) == Outcome.FAILED:
        return
    changes = [
        f"{key} was {value} and is {spec.facts[key]}"
        for key, value in _changes(spec, theirs).items()
    ]
    other_files = "its --init model, encoder weights, word vectors, lexicon or template differ"
    raise InputError(
        f"The unfinished {spec.subject} ({run.info.run_id}) cannot be resumed like this: "
        f"{'; '.join(changes[:LISTED_CHANGES]) or other_files}. Run it as it was, give it up "
        "with --fresh, or start another beside it with --set name=NAME."
    )
