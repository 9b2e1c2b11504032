"""The gate to @champion: a candidate against the champion and a constant answer, on validation."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from eyescribe.cluster.pool import ModelWork
from eyescribe.data.datasets import learned, scored
from eyescribe.evaluation.batch import Pass, Reader, Reading
from eyescribe.evaluation.controls import best_constant, constant_findings
from eyescribe.evaluation.health import clears, true_health
from eyescribe.evaluation.unseen import unseen
from eyescribe.inference.bundle import BundleMetadata, for_scoring
from eyescribe.inference.predictor import Model
from eyescribe.registry.models import Registry
from eyescribe.scoring.bootstrap import Bootstrap, Difference, Tally
from eyescribe.scoring.findings import TrueFindings
from eyescribe.scoring.findings import tallies as finding_tallies
from eyescribe.scoring.keywords import best_constant_keywords, indicators, keyword_tally
from eyescribe.scoring.objective import BLEU4, FINDING_F1, MICRO_F1, STATEMENT_F1
from eyescribe.scoring.overlap import overlap, tokenised
from eyescribe.scoring.scorer import ScoringOptions
from eyescribe.scoring.statements import TrueStatements
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.record import Entry
from eyescribe_data.text import strictest

MIN_PATIENTS = 10
MARGIN = 0.05
"""A candidate must be shown not to be worse than the champion by more than this."""


@dataclass
class GateResult:
    dataset: str | None = None
    records: int = 0
    metric: str | None = None
    scores: dict[str, float] = field(default_factory=dict)
    """The validation scores of `candidate`, `champion` and `constant`."""
    urgent_misses: dict[str, int] = field(default_factory=dict)
    """How many urgent findings each of the first two missed there."""
    false_all_clears: dict[str, int] = field(default_factory=dict)
    """How many diseased records each of them cleared, if both decide findings."""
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
    settings, gate = registry.settings, GateResult()
    models = {"candidate": Model(registry.bundle_of(run_id), "cpu")}
    candidate = models["candidate"].metadata
    if champion:
        registry.refuse_synthetic_over_real(name, candidate.synthetic, champion)
        try:
            rival = Model(registry.source_of(f"{name}@{champion}").fetch(settings), "cpu")
        except InputError as error:
            gate.objections.append(f"The champion cannot be scored: {error}")
        else:
            kinds = _kind(candidate), _kind(rival.metadata)
            if kinds[0] == kinds[1]:
                models["champion"] = rival
            else:
                gate.objections.append("It makes {}, and the champion {}.".format(*kinds))

    # The champion's data is what it is trusted for. A candidate must not bring its own test.
    standard = models.get("champion", models["candidate"]).metadata
    if standard.synthetic and not candidate.synthetic:
        standard = candidate
    store, own = settings.datasets, standard.dataset
    versions = store.every_version(own.name)
    latest = None if standard.from_elsewhere else next(reversed(versions), None)
    dataset = store.open(data) if data else standard.stored_data(store) or latest
    if not dataset:
        gate.objections.append(
            f"{standard.data_reference} is not stored here. Name other data with --data."
        )
        return gate
    if dataset.manifest.synthetic and not standard.synthetic:
        gate.objections.append(f"{dataset.manifest.label} says nothing of real patients.")
    metadata = [model.metadata for model in models.values()]
    if candidate.from_elsewhere and not any(m.learned_from(dataset.manifest) for m in metadata):
        dataset = _with_training_as_validation(dataset)
    dataset = for_scoring(dataset, standard, "val")
    dataset, unknown, gate.warnings = unseen(dataset, "val", metadata, store, strict=True)
    # Another site's patients can never be looked up here, so for those it stays a warning.
    local = {d for m in metadata if not m.from_elsewhere for d in m.lineage}
    gate.objections += (
        f"Nothing shows which patients {d.reference} had." for d in unknown if d in local
    )
    try:
        entries = scored(dataset, candidate.recipe, "val")
    except InputError as error:
        gate.objections.append(str(error))
        return gate
    run = ModelWork(settings, workers)
    readers = {
        role: Reader(model, dataset, settings.storage, run) for role, model in models.items()
    }
    _compare(gate, readers, entries)
    return gate


def _with_training_as_validation(dataset: Dataset) -> Dataset:
    """No model here learned from those records, and the gate needs all the patients it can get."""
    tested = {entry.row for entry in dataset.entries if entry.split == "test"}
    rows = range(dataset.manifest.records)
    return replace(dataset, assigned=tuple("test" if row in tested else "val" for row in rows))


def _compare(gate: GateResult, readers: dict[str, Reader], entries: list[Entry]) -> None:
    """From predicted keywords, as a service writes."""
    models = {role: reader.model.metadata for role, reader in readers.items()}
    metadata, dataset = models["candidate"], readers["candidate"].dataset
    readings = {role: reader.read([Pass(entries)])[0] for role, reader in readers.items()}
    # The champion's findings come first: a candidate must not bring its own test.
    scheme = next((m.labels for m in reversed(models.values()) if m.by_findings), None)
    true = _true_findings(entries, scheme, metadata)
    matches = {role: true.match(reading.reports.drafts) for role, reading in readings.items()}
    if not metadata.recipe.traits.writes:
        objective, tallies = MICRO_F1, _keyword_tallies(models, readings, entries)
    elif scheme and any(true.true):
        blind = true.match(constant_findings(dataset, scheme, entries))
        every = matches | {"constant": blind}
        objective, tallies = FINDING_F1, {role: finding_tallies(m)[0] for role, m in every.items()}
    elif any(model.objective is STATEMENT_F1 for model in models.values()):
        objective, tallies = STATEMENT_F1, _statement_tallies(readings, dataset, entries)
    else:
        objective, tallies = BLEU4, _report_tallies(models, readings, dataset, entries)
    gate.dataset, gate.records = dataset.manifest.reference, len(entries)
    gate.metric = objective.key
    bootstrap = Bootstrap([entry.patient for entry in entries])
    estimates = {role: bootstrap.estimate(tally)[objective.key] for role, tally in tallies.items()}
    scores = gate.scores = {role: estimate.value or 0 for role, estimate in estimates.items()}

    def against(role: str) -> str:
        return f"validation {objective.label} {scores['candidate']:.4f} against {scores[role]:.4f}"

    if bootstrap.patients < MIN_PATIENTS:
        gate.objections.append(
            f"{gate.dataset} has {bootstrap.patients} validation patient(s) that training never "
            f"saw, and a decision needs {MIN_PATIENTS}."
        )
    if not (gain := estimates["candidate"].minus(estimates["constant"])).clearly_positive:
        beat = "clearly beat" if (gain.value or 0) > 0 else "beat"
        gate.objections.append(f"It does not {beat} {objective.constant}: {against('constant')}.")
    if "champion" in scores:
        gate.gain = estimates["candidate"].minus(estimates["champion"])
        if scores["candidate"] < scores["champion"]:
            gate.objections.append(f"It is worse than the champion: {against('champion')}.")
        elif gate.gain.interval and gate.gain.interval[0] < -MARGIN:
            gate.objections.append(
                f"It may be worse than the champion by more than {MARGIN}: {against('champion')}, "
                f"and the 95% interval of its gain begins at {gate.gain.interval[0]:+.3f}."
            )
    if all(model.triages for model in models.values()):
        _compare_all_clears(gate, readers, readings)
    if all(model.recipe.text.keep == "all" for model in models.values()):  # or nothing is readable
        misses = gate.urgent_misses = {
            role: sum(len((match.missed | match.wrong_side) & true.urgent) for match in own)
            for role, own in matches.items()
        }
        if misses["candidate"] > misses.get("champion", misses["candidate"]):
            gate.objections.append(
                f"It misses more urgent findings than the champion: {misses['candidate']} against "
                f"{misses['champion']} on validation."
            )


def _compare_all_clears(
    gate: GateResult, readers: dict[str, Reader], readings: dict[str, Reading]
) -> None:
    """Records that have labels and no report count too."""
    standard = readers.get("champion", readers["candidate"])
    metadata, dataset, entries = (
        standard.model.metadata,
        standard.dataset,
        readings["candidate"].entries,
    )
    rows = {entry.row for entry in entries}
    more = [entry for entry in learned(dataset, metadata.recipe, "val") if entry.row not in rows]
    healthy, counts = true_health(metadata, dataset, [*entries, *more]), gate.false_all_clears
    for role, reader in readers.items():
        answers = readings[role].answers + (reader.read([Pass(more)])[0].answers if more else [])
        counts[role] = sum(
            own is False and clears(reader.model.metadata, answer.prediction)
            for own, answer in zip(healthy, answers, strict=True)
        )
    if counts["candidate"] > counts.get("champion", counts["candidate"]):
        gate.objections.append(
            f"It clears more diseased records than the champion: {counts['candidate']} against "
            f"{counts['champion']} on validation."
        )


def _true_findings(
    entries: Sequence[Entry], scheme: LabelScheme | None, metadata: BundleMetadata
) -> TrueFindings:
    """Keywords are read as a text, so that the built-in lexicon tells which are urgent."""
    if not metadata.recipe.traits.writes:
        entries = [entry._replace(report=", ".join(entry.keywords)) for entry in entries]
    return TrueFindings.of(entries, scheme or load_lexicon(None), metadata.language)


def _kind(metadata: BundleMetadata) -> str:
    return f"{'reports' if metadata.recipe.traits.writes else 'keywords'} in {metadata.language}"


def _report_tallies(
    models: dict[str, BundleMetadata],
    readings: dict[str, Reading],
    dataset: Dataset,
    entries: Sequence[Entry],
) -> dict[str, Tally]:
    # In the characters that both keep, so that neither loses for what it never learned.
    keep = strictest(own.recipe.text.keep for own in models.values())
    split = replace(dataset.manifest.tokenizer, keep=keep).split
    reports = {role: reading.reports.texts for role, reading in readings.items()}
    reports["constant"] = (best_constant(dataset, split),) * len(entries)
    references = [[entry.report] for entry in entries]
    return {role: overlap(tokenised(own, references, split)).bleu for role, own in reports.items()}


def _statement_tallies(
    readings: dict[str, Reading], dataset: Dataset, entries: Sequence[Entry]
) -> dict[str, Tally]:
    template = ScoringOptions.of(dataset, "val").template
    assert template
    drafts = {role: reading.reports.drafts for role, reading in readings.items()}
    drafts["constant"] = (best_constant(dataset, dataset.manifest.tokenizer.split),) * len(entries)
    true = TrueStatements(template, entries)
    return {role: true.tally(own) for role, own in drafts.items()}


def _keyword_tallies(
    models: dict[str, BundleMetadata], readings: dict[str, Reading], entries: Sequence[Entry]
) -> dict[str, Tally]:
    true, tallies = [entry.keywords for entry in entries], {}
    for role, metadata in models.items():
        assert metadata.keywords
        chosen = indicators(readings[role].keywords, metadata.keywords)
        tallies[role] = keyword_tally(chosen, true, metadata.keywords)
    known = models["candidate"].keywords
    assert known
    return tallies | {"constant": keyword_tally(best_constant_keywords(true, known), true, known)}
