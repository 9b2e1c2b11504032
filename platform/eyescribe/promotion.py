"""Moving @champion, which a running service follows: forward on evidence, and back."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from eyescribe.bundle import read_card
from eyescribe.caveats import model_warnings
from eyescribe.references import RUN_ID, default_name
from eyescribe.tracking.client import store_lock
from eyescribe.tracking.history import ChampionHistory, Move
from eyescribe.tracking.layout import CANDIDATE, CHAMPION, OUTCOME_TAG, Outcome
from eyescribe.tracking.registry import Registry
from eyescribe_data.errors import InputError
from eyescribe_data.store import check_name

if TYPE_CHECKING:
    from eyescribe.evaluation.contest import Contest


@dataclass(frozen=True)
class Candidate:
    name: str
    version: str | None
    """None until the run is registered."""
    run_id: str


def find_candidate(registry: Registry, reference: str, name: str | None) -> Candidate:
    """NAME stands for NAME@candidate. Its run must have finished, even with --force."""
    version: str | None
    if RUN_ID.fullmatch(reference):
        run = registry.run(reference)
        versions = registry.versions(f"run_id = '{run.info.run_id}'")
        names = {version.name for version in versions}
        if not name and len(names) > 1:
            raise InputError(
                f"That run is registered as {' and '.join(sorted(names))}. Add --name."
            )
        name = name or next(iter(names), None)
        version = next((str(v.version) for v in versions if v.name == name), None)
    elif name:
        raise InputError("--name is for a run id. A registered model keeps its name.")
    else:
        found = registry.version(reference if "@" in reference else f"{reference}@{CANDIDATE}")
        name, version, run = found.name, str(found.version), registry.run(found.run_id or "")

    run_id, outcome = run.info.run_id, run.data.tags.get(OUTCOME_TAG)
    if run.info.status != "FINISHED" or outcome != Outcome.COMPLETED:
        raise InputError(
            f"Run {run_id} is {run.info.status}, and did not finish its training. "
            "Resume it with the same command, or name another."
        )
    if not name:
        card = read_card(registry.bundle_of(run_id))
        name = default_name(card.dataset.name, card.recipe.name)
    check_name(name)
    return Candidate(name, version, run_id)


def promote(
    registry: Registry, candidate: Candidate, data: str | None, force: bool, workers: int | None
) -> tuple[Move, "Contest"]:
    name = candidate.name
    previous = registry.aliases().get(name, {}).get(CHAMPION)
    if previous and previous == candidate.version:
        raise InputError(f"Version {previous} of {name} is its champion already. Name another.")
    contest = _judge(registry, candidate, previous, data, workers)
    if contest.objections and not force:
        raise InputError(
            f"{name} was not promoted. {' '.join(contest.objections)} --force overrules this."
        )
    with store_lock(registry.settings):
        version = candidate.version or registry.add_version(name, candidate.run_id, [])
        history = ChampionHistory(registry, name)
        if history.champion != previous:
            raise InputError(f"The champion of {name} changed meanwhile. Run this again.")
        move = Move(
            action="promote",
            previous=previous,
            version=version,
            forced=force,
            objections=contest.objections,
            dataset=contest.dataset,
            scores=contest.scores,
        )
        history.apply(move)
    return move, contest


def _judge(
    registry: Registry,
    candidate: Candidate,
    champion: str | None,
    data: str | None,
    workers: int | None,
) -> "Contest":
    """What cannot be scored is an objection. A candidate that does not load is an error."""
    # Imported here, since a refusal need not wait for torch.
    from eyescribe.cluster.model_work import spread_reader
    from eyescribe.corpus import for_scoring
    from eyescribe.evaluation.contest import Contest, hold_contest
    from eyescribe.predictor import Model

    settings = registry.settings
    model = Model(registry.bundle_of(candidate.run_id), "cpu")
    store, own = settings.datasets, model.card.dataset
    dataset = store.open(data) if data else own.among(store.every_version(own.name))
    if not dataset:
        missing = f"{own.reference}, which it trained on, is not stored here."
        return Contest(objections=[f"{missing} Name other validation data with --data."])
    dataset = for_scoring(dataset, model.card, "val")

    rival, objections = None, []
    if champion:
        try:
            source = registry.source_of(f"{candidate.name}@{champion}")
            rival = spread_reader(Model(source.fetch(settings), "cpu"), dataset, settings, workers)
        except InputError as error:
            objections.append(f"The champion cannot be scored: {error}")
    contest = hold_contest(spread_reader(model, dataset, settings, workers), rival, store)
    contest.objections += objections
    contest.warnings += model_warnings(model.card)
    return contest


def roll_back(registry: Registry, name: str) -> Move:
    with store_lock(registry.settings):
        history = ChampionHistory(registry, name)
        if not (version := history.replaced()):
            raise InputError(
                f"{name} has no promotion to undo. "
                f"To release another version, run `eyescribe promote {name}@VERSION`."
            )
        read_card(registry.source_of(f"{name}@{version}").fetch(registry.settings))
        move = Move(action="rollback", previous=history.champion, version=version)
        history.apply(move)
    return move
