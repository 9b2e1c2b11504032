"""The gate to @champion: a candidate against the champion and a constant answer, on validation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from eyescribe.data.datasets import scored
from eyescribe.evaluation.batch import Pass, Reader, Reading, open_reader
from eyescribe.evaluation.controls import constant_score, seen_in_training
from eyescribe.inference.bundle import BundleMetadata, for_scoring
from eyescribe.inference.predictor import Model
from eyescribe.inference.warnings import model_warnings
from eyescribe.registry.models import Registry
from eyescribe.scoring.bootstrap import Bootstrap, Difference, Tally, few_patients
from eyescribe.scoring.keywords import keyword_tally, select
from eyescribe.scoring.objective import objective_of
from eyescribe.scoring.overlap import Tokenize, overlap, tokenised
from eyescribe_data import DatasetStore
from eyescribe_data.errors import InputError
from eyescribe_data.store import Entry
from eyescribe_data.text import strictest


@dataclass
class GateResult:
    dataset: str | None = None
    records: int = 0
    metric: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    """The validation scores of `candidate`, `champion` and `constant`."""
    gain: Difference | None = None
    """The candidate's score minus the champion's."""
    objections: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def judge(
    registry: Registry,
    name: str,
    run_id: str,
    champion: str | None,
    data: str | None,
    workers: int | None,
) -> GateResult:
    """What cannot be scored is an objection. A candidate that does not load is an error."""
    settings = registry.settings
    bundle = registry.bundle_of(run_id)
    metadata = Model(bundle, "cpu").metadata
    store, own = settings.datasets, metadata.dataset
    dataset = store.open(data) if data else own.among(store.every_version(own.name))
    if not dataset:
        missing = f"{own.reference}, which it trained on, is not stored here."
        return GateResult(objections=[f"{missing} Name other validation data with --data."])
    dataset = for_scoring(dataset, metadata, "val")

    rival, objections = None, []
    if champion:
        try:
            source = registry.source_of(f"{name}@{champion}")
            rival = open_reader(source.fetch(settings), dataset, settings, workers)
        except InputError as error:
            objections.append(f"The champion cannot be scored: {error}")
    gate = run_gate(open_reader(bundle, dataset, settings, workers), rival, store)
    gate.objections += objections
    gate.warnings += model_warnings(metadata)
    return gate


def run_gate(candidate: Reader, champion: Reader | None, store: DatasetStore) -> GateResult:
    """On the candidate's dataset, and from predicted keywords, as a service writes."""
    metadata, dataset = candidate.model.metadata, candidate.dataset
    objective, entries = objective_of(metadata.recipe), scored(dataset, metadata.recipe, "val")
    gate = GateResult(dataset.manifest.reference, len(entries), objective.key)
    readers = {"candidate": candidate}
    if champion and _kind(champion.model.metadata) != _kind(metadata):
        gate.objections.append(
            f"It makes {_kind(metadata)}, and the champion {_kind(champion.model.metadata)}."
        )
    elif champion:
        readers["champion"] = champion

    models = {role: reader.model.metadata for role, reader in readers.items()}
    readings = {role: reader.read([Pass(entries)])[0] for role, reader in readers.items()}
    # In the characters that both keep, so that neither loses for what it never learned.
    keep = strictest(own.recipe.text.keep for own in models.values())
    split = replace(dataset.manifest.tokenizer, keep=keep).split
    if metadata.recipe.traits.writes:
        tallies = _report_tallies(readings, entries, split)
    else:
        tallies = _keyword_tallies(models, readings, entries)
    bootstrap = Bootstrap([entry.patient for entry in entries])
    estimates = {role: bootstrap.estimate(tally)[objective.key] for role, tally in tallies.items()}
    scores = gate.scores = {role: estimate.value or 0 for role, estimate in estimates.items()}
    scores["constant"] = constant_score(dataset, metadata, split)

    def against(role: str) -> str:
        return f"validation {objective.label} {scores['candidate']:.4f} against {scores[role]:.4f}."

    if scores["candidate"] <= scores["constant"]:
        gate.objections.append(f"It does not beat {objective.constant}: {against('constant')}")
    if "champion" in scores:
        gate.gain = estimates["candidate"].minus(estimates["champion"])
        if scores["candidate"] < scores["champion"]:
            gate.objections.append(f"It is worse than the champion: {against('champion')}")
    gate.warnings = few_patients(bootstrap.patients)
    for role, own in models.items():  # each model's own split says what it trained on
        leaks = seen_in_training(own, replace(dataset, resplit=None), entries, store)
        gate.warnings += [f"{role.title()}: {leak}" for leak in leaks]
    return gate


def _kind(metadata: BundleMetadata) -> str:
    return f"{'reports' if metadata.recipe.traits.writes else 'keywords'} in {metadata.language}"


def _report_tallies(
    readings: dict[str, Reading], entries: Sequence[Entry], split: Tokenize
) -> dict[str, Tally]:
    references = [[entry.report] for entry in entries]
    return {
        role: overlap(tokenised(reading.reports, references, split)).bleu
        for role, reading in readings.items()
    }


def _keyword_tallies(
    models: dict[str, BundleMetadata], readings: dict[str, Reading], entries: Sequence[Entry]
) -> dict[str, Tally]:
    true, tallies = [entry.keywords for entry in entries], {}
    for role, metadata in models.items():
        assert metadata.keywords
        chosen = select(readings[role].probabilities, metadata.keywords.threshold)
        tallies[role] = keyword_tally(chosen, true, metadata.keywords)
    return tallies
