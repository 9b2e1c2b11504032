"""Moving @champion, which a running service follows: forward through the gate, and back."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from eyescribe.inference.bundle import read_metadata
from eyescribe.registry.models import MOVE_TAG, Move, Registry
from eyescribe.registry.references import default_name
from eyescribe.tracking.layout import CANDIDATE, CHAMPION, OUTCOME_TAG, RUN_ID, Outcome
from eyescribe.tracking.leases import Leases
from eyescribe_data.errors import InputError
from eyescribe_data.store import check_name

if TYPE_CHECKING:
    from eyescribe.registry.gate import GateResult


FORCED_TAG = "eyescribe.forced"


class NotPromoted(InputError):
    def __init__(self, name: str, reasons: list[str], remedy: str) -> None:
        super().__init__(" ".join([f"{name} was not promoted.", *reasons, remedy]))
        self.reasons = reasons


def champion_lock(registry: Registry, name: str) -> AbstractContextManager[None]:
    return Leases(registry.settings).turn("champion", name)


class ChampionHistory:
    """Hold the champion's lock while using one."""

    def __init__(self, registry: Registry, name: str) -> None:
        self.client, self.name = registry.client, name
        self.champion, self.moves = registry.aliases_of(name).get(CHAMPION), registry.moves(name)

    def replaced(self) -> str | None:
        """The champion before this one. A promotion that was undone no longer counts."""
        standing: list[Move] = []
        for _, move in sorted(self.moves.items()):
            if move.action == "promote":
                standing.append(move)
            else:
                while standing and standing.pop().version != move.previous:
                    pass
        return next((m.previous for m in reversed(standing) if m.version == self.champion), None)

    def apply(self, move: Move) -> None:
        """Move the champion, in an order in which a kill leaves a promotion that can be undone."""
        if move.action == "rollback":
            self.client.set_registered_model_alias(self.name, CHAMPION, move.version)
        tag = f"{MOVE_TAG}{max(self.moves, default=0) + 1:04}"
        self.client.set_registered_model_tag(self.name, tag, move.model_dump_json())
        if move.forced:
            self.client.set_model_version_tag(self.name, move.version, FORCED_TAG, "true")
        if move.action == "promote":
            self.client.set_registered_model_alias(self.name, CHAMPION, move.version)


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
        metadata = read_metadata(registry.bundle_of(run_id))
        name = default_name(metadata.data_name, metadata.recipe.name)
    check_name(name)
    return Candidate(name, version, run_id)


def promote(
    registry: Registry, candidate: Candidate, data: str | None, force: bool, workers: int | None
) -> tuple[Move, "GateResult"]:
    name = candidate.name
    previous = champion = registry.aliases().get(name, {}).get(CHAMPION)
    if champion and champion == candidate.version:
        moves = [move for _, move in sorted(registry.moves(name).items())]
        if moves and moves[-1].version == champion:
            raise InputError(f"Version {champion} of {name} is its champion already. Name another.")
        # It was given the alias in MLflow's page, so it now meets the one that it displaced.
        previous = moves[-1].version if moves else None
    from eyescribe.registry.gate import judge  # a refusal need not wait for torch

    gate = judge(registry, name, candidate.run_id, previous, data, workers)
    if gate.objections and not force:
        raise NotPromoted(name, gate.objections, "--force overrules this, and each draft says so.")
    with champion_lock(registry, name):
        version = candidate.version or registry.add_version(name, candidate.run_id, [])
        history = ChampionHistory(registry, name)
        if history.champion != champion:
            raise NotPromoted(name, ["Its champion changed meanwhile."], "Run this again.")
        move = Move(
            action="promote",
            previous=previous,
            version=version,
            forced=force,
            objections=gate.objections,
            dataset=gate.dataset,
            scores=gate.scores,
        )
        registry.note_gate(candidate.run_id, gate.objections)
        history.apply(move)
    return move, gate


def promote_first(registry: Registry, candidate: Candidate, data: str | None = None) -> list[str]:
    """Puts a name's first model through the gate. Returns a warning if it stays out."""
    name = candidate.name
    if CHAMPION not in registry.aliases_of(name):
        try:
            promote(registry, candidate, data, False, None)
        except NotPromoted as refusal:
            return [
                f"Version {candidate.version} of {name} stays @candidate, and is no @champion. "
                f"{' '.join(refusal.reasons)} Train a better one, try it with `eyescribe serve "
                f"{name}@candidate`, or overrule this with `eyescribe promote {name} --force`."
            ]
    return []


def roll_back(registry: Registry, name: str) -> Move:
    registry.aliases_of(name)
    with champion_lock(registry, name):
        history = ChampionHistory(registry, name)
        if not (version := history.replaced()):
            raise InputError(
                f"{name} has no promotion to undo. "
                f"To release another version, run `eyescribe promote {name}@VERSION`."
            )
        metadata = read_metadata(registry.source_of(f"{name}@{version}").fetch(registry.settings))
        registry.refuse_synthetic_over_real(name, metadata.synthetic, history.champion or "")
        move = Move(action="rollback", previous=history.champion, version=version)
        history.apply(move)
    return move
