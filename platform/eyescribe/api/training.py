"""`train` and `tune`, and the results that they return."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from eyescribe import migrations
from eyescribe.api.calls import checked, listed, open_settings
from eyescribe.cluster.connect import connect
from eyescribe.data.datasets import DEFAULT_DATASET, for_training, learned, open_datasets
from eyescribe.inference.bundle import read_metadata
from eyescribe.inference.warnings import model_warnings
from eyescribe.recipes.effect import check_effect, stated_keys
from eyescribe.recipes.loading import SWEEPS, Overrides, check_continues, flatten, load_recipe, vary
from eyescribe.recipes.schema import Recipe
from eyescribe.recipes.sweep import Sweep, load_sweep
from eyescribe.registry.references import default_name, find_bundle
from eyescribe.scoring.display import Part, Result, TextTable, number, score_name
from eyescribe.scoring.objective import (
    BLEU4,
    FINDING_F1,
    MICRO_F1,
    OBJECTIVES,
    STATEMENT_F1,
    rule_name,
)
from eyescribe.settings import Settings
from eyescribe.training.plan import Figures
from eyescribe.training.resume import Unfinished, as_resumed, unfinished_facts
from eyescribe_data.dataset import Dataset
from eyescribe_data.store import check_name

if TYPE_CHECKING:
    from eyescribe.training.mlflow_runs import TrainingRun

KEPT_WITHOUT_REPORTS = [
    f"findings.{key}"
    for key in ("template", "sensitivity", "urgent_sensitivity", "triage_sensitivity")
]

log = logging.getLogger(__name__)


class Registered(TypedDict):
    name: str
    version: str
    aliases: list[str]


@dataclass(frozen=True, repr=False)
class TrainedModel(Result):
    """What `train` and `tune` both say of the model that they deliver."""

    run_id: str
    """The MLflow run of the training, or of the whole sweep."""
    model: str
    """The bundle's folder. Anything that takes a model takes this."""
    best_epoch: int
    objective: str
    """The key in `val` of its main score."""
    chosen_by: str
    """That by which its epoch was chosen: the same, or for a head with little data `log_loss`."""
    val: Figures
    """Validation scores, from predicted keywords if the model reads keywords."""
    val_left_out: int
    """The validation records whose patient or picture is in the training split too."""
    val_expert_keywords: Figures | None
    val_derived_keywords: Figures | None
    constant_val_bleu4: float | None
    constant_val_micro_f1: float | None
    constant_val_finding_f1: float | None
    constant_val_statement_f1: float | None
    threshold: float | None
    inherited_share: float | None
    word_vector_share: float | None
    topics: dict[str, bool]
    """Of each topic of its template, whether validation showed that it can judge it."""
    datasets: dict[str, Figures]
    """Of several datasets, each one's validation scores on the labels that it assessed."""
    registered: Registered | None
    warnings: list[str]

    def parts(self) -> list[Part]:
        objective, how = OBJECTIVES[self.objective], ""
        if self.threshold is not None and not self.val.keys() & {"unmended", "statement_f1"}:
            how = (
                " with predicted keywords" * (objective is not MICRO_F1) + f" at τ {self.threshold}"
            )
        constant = getattr(self, f"constant_val_{objective.key}")
        rule = f", chosen by {rule_name(self.chosen_by)}" * (self.chosen_by != objective.key)
        lines: list[Part] = [
            f"Validation {objective.label}{how}: {objective.of(self.val):.3f} at epoch "
            f"{self.best_epoch}{rule} ({objective.constant}: {constant:.3f})"
        ]
        if objective is FINDING_F1:
            lines.append(
                f"On any side: {self.val['finding_f1_any_side']:.3f}, macro-F1 "
                f"{self.val['finding_macro_f1']:.3f}. BLEU-4: {self.val['bleu4']:.3f} "
                f"({BLEU4.constant}: {self.constant_val_bleu4:.3f})"
            )
        if topics := self.topics:
            lines.append(f"It can judge {sum(topics.values())} of its {len(topics)} topics.")
        if self.datasets:
            keys = "micro_f1", "macro_f1", "mean_auroc_all"
            rows = [[name, *(number(own[k]) for k in keys)] for name, own in self.datasets.items()]
            lines.append(TextTable(["Its own labels", *map(score_name, keys)], rows))
        aided = {"expert": self.val_expert_keywords, "derived": self.val_derived_keywords}
        lines += [f"With {k} keywords: {objective.of(own):.3f}" for k, own in aided.items() if own]
        lines.append(f"Bundle: {self.model}")
        if entry := self.registered:
            aliases = " and @".join(entry["aliases"])
            lines.append(f"Registered: {entry['name']} version {entry['version']}, as @{aliases}")
        return lines


@dataclass(frozen=True, repr=False)
class TrainingResult(TrainedModel):
    resumed_from_epoch: int | None

    def parts(self) -> list[Part]:
        return [f"Run: {self.run_id}", *super().parts()]


@dataclass(frozen=True, repr=False)
class SweepResult(TrainedModel):
    trials: list[dict[str, Any]]
    """Each has its run_id, name, params, outcome, epochs and best validation score."""
    winner: str
    """The run id of the best trial."""

    def parts(self) -> list[Part]:
        columns = {"outcome": "Outcome", "epochs": "Epochs"}
        columns |= {} if self.threshold is None else {"threshold": "τ"}
        columns[f"val_{self.objective}"] = f"Val {OBJECTIVES[self.objective].label}"
        columns |= {"val_bleu4": "Val BLEU-4"} if OBJECTIVES[self.objective].then == "bleu4" else {}
        if self.trials[0].get("val_finding_f1") is not None:
            columns["val_finding_f1"] = "Val finding F1"
        keys = [key.rpartition(".")[2] for key in self.trials[0]["params"]]
        rows = [[t["name"], *t["params"].values(), *map(t.get, columns)] for t in self.trials]
        [winner] = (trial["name"] for trial in self.trials if trial["run_id"] == self.winner)
        table = TextTable(["", *keys, *columns.values()], rows)
        return [table, f"Winner: {winner} of sweep {self.run_id}", *super().parts()]


@checked
def train(
    recipe: str | Path,
    data: str | Sequence[str],
    *,
    init: str | Path | None = None,
    overrides: Overrides | None = None,
    name: str | None = None,
    fresh: bool = False,
) -> TrainingResult:
    """Train one model, and keep its best epoch on validation. The same call resumes it.

    `data` may name several datasets. `init` is a model to continue from, and `name` registers the
    result. `fresh` gives up an unfinished run instead of resuming it.
    """
    settings = open_settings()
    loaded, stated, named = recipe_for(recipe, overrides, settings, data, fresh)
    dataset = open_for_training(settings, data, loaded, name, fresh)
    earlier = None if init is None else find_bundle(str(init), settings)
    continued = read_metadata(earlier).recipe if earlier else None
    if continued:
        check_continues(loaded, continued)
    check_effect(stated, [named, loaded], continued)
    from eyescribe.training.run import train_once

    unfinished = Unfinished.DISCARD if fresh else Unfinished.RESUME
    with train_once(loaded, dataset, settings, unfinished, earlier) as run:
        delivered = vars(_deliver(run, settings, name))
    return TrainingResult(**delivered, resumed_from_epoch=run.resumed_from_epoch)


@checked
def tune(
    sweep: str | Path,
    data: str | Sequence[str] | None = None,
    *,
    overrides: Overrides | None = None,
    name: str | None = None,
    fresh: bool = False,
) -> SweepResult:
    """Run a sweep on Ray Tune, and register its winner, by default as DATASET-SWEEP."""
    settings, loaded = open_settings(), load_sweep(str(sweep), overrides or ())
    if not data:
        log.info("No --data was given, so this sweep uses the generated set %s.", DEFAULT_DATASET)
        data = DEFAULT_DATASET
    dataset = open_for_training(settings, data, loaded.recipe, name, fresh)
    stated = stated_keys(loaded.recipe, str(sweep), SWEEPS) | loaded.search.space.keys()
    check_effect(stated, loaded.corners())
    unfinished = Unfinished.DISCARD if fresh else Unfinished.RESUME
    return sweep_and_register(loaded, dataset, settings, unfinished, name)


def recipe_for(
    recipe: str | Path,
    overrides: Overrides | None,
    settings: Settings,
    data: str | Sequence[str],
    fresh: bool,
) -> tuple[Recipe, set[str], Recipe]:
    """The recipe that suits the data, the keys that the user stated, and the recipe as named."""
    loaded = named = load_recipe(str(recipe), overrides or ())
    dataset = open_datasets(settings.datasets, listed(data))
    begun = [] if fresh or not named.composes else unfinished_facts(named, dataset, settings)
    if moved := migrations.presets_as_begun(begun):
        log.info("The unfinished run goes on with its decoder. --fresh gives it up.")
        loaded = load_recipe(str(recipe), overrides or (), moved)
        return loaded, set(), loaded
    if named.without_reports and not any(entry.report for entry in dataset.entries):
        log.info(f"{dataset.manifest.name} has no reports, so {named.without_reports} is trained.")
        loaded = load_recipe(named.without_reports, overrides or ())
        loaded = vary(loaded, {key: flatten(named)[key] for key in KEPT_WITHOUT_REPORTS})
    if not fresh:
        loaded = vary(
            loaded, migrations.settings_as_begun(unfinished_facts(loaded, dataset, settings))
        )
    return loaded, stated_keys(named, str(recipe)), named


def open_for_training(
    settings: Settings,
    data: str | Sequence[str],
    recipe: Recipe,
    name: str | None,
    fresh: bool = False,
) -> Dataset:
    """Refuses everything that can be refused before torch is loaded or a cluster is started."""
    if name is not None:
        check_name(name)
    dataset = open_datasets(settings.datasets, listed(data))
    dataset = for_training(dataset if fresh else as_resumed(dataset, recipe, settings), recipe)
    derived = ", with keywords derived from the reports" * bool(dataset.lexicon)
    for part, rows in dataset.parts:
        training, validation = (
            sum(entry.row in rows for entry in learned(dataset, recipe, split))
            for split in ("train", "val")
        )
        log.info(f"{part.manifest.label}: {training} training, {validation} validation{derived}")
    return dataset


def sweep_and_register(
    sweep: Sweep, dataset: Dataset, settings: Settings, unfinished: Unfinished, name: str | None
) -> SweepResult:
    with connect(settings):
        from eyescribe.training.ray_tune import run_sweep

        name = name or default_name(dataset.manifest.name, sweep.recipe.name)
        with run_sweep(sweep, dataset, settings, unfinished) as finished:
            winner = _deliver(finished.winner, settings, name)
    trials = []
    for run in finished.trials:
        best = run.best.validation if run.epochs else None
        trial: dict[str, Any] = {
            "run_id": run.id,
            "name": run.name,
            "params": {key: flatten(run.plan.recipe)[key] for key in sweep.search.space},
            "outcome": str(run.outcome),
            "epochs": len(run.epochs),
        }
        for key in filter(None, (run.plan.objective.key, run.plan.objective.then)):
            trial[f"val_{key}"] = best and best.scores[key]
        if "finding_f1" in winner.val:
            trial["val_finding_f1"] = best and best.scores.get("finding_f1")
        trial |= {"threshold": best and best.threshold} if sweep.recipe.has_keywords else {}
        trials.append(trial)
    delivered = vars(replace(winner, run_id=finished.run_id))
    return SweepResult(**delivered, trials=trials, winner=finished.winner.id)


def _deliver(run: "TrainingRun", settings: Settings, name: str | None) -> TrainedModel:
    """Describes a finished run's model, after registering it if it has a name."""
    from eyescribe.registry.models import Registry
    from eyescribe.registry.promotion import Candidate, promote_first

    registry, plan, validation = Registry(settings, run.client), run.plan, run.best.validation
    warnings, registered = run.warnings() + model_warnings(plan.metadata), None
    if name and run.is_deleted:
        warnings.append(f"Run {run.id} was deleted in MLflow, so it is not registered.")
    elif name:  # before the download, which does not wait for a server that is down
        version = registry.register(name, run.id, warnings)
        warnings += promote_first(registry, Candidate(name, version, run.id))
        aliases = sorted(alias for alias, of in registry.aliases_of(name).items() if of == version)
        registered = Registered(name=name, version=version, aliases=aliases)
    origin = plan.metadata.keywords.origin if plan.metadata.keywords else None
    topics = plan.metadata.template.topics if plan.metadata.template else ()
    return TrainedModel(
        run_id=run.id,
        model=str(registry.bundle_of(run.id)),
        best_epoch=run.best.epoch,
        objective=plan.objective.key,
        chosen_by=plan.metadata.chosen_by,
        val=validation.scores,
        val_left_out=len(run.experiment.dataset.seen),
        val_expert_keywords=validation.with_own_keywords if origin == "expert" else None,
        val_derived_keywords=validation.with_own_keywords if origin == "derived" else None,
        constant_val_bleu4=plan.constant_bleu4,
        constant_val_finding_f1=plan.constant if plan.objective is FINDING_F1 else None,
        constant_val_micro_f1=plan.constant if plan.objective is MICRO_F1 else None,
        constant_val_statement_f1=plan.constant if plan.objective is STATEMENT_F1 else None,
        topics={t.name: t.visible and validation.skill.get(t.name, False) for t in topics},
        datasets=validation.by_dataset,
        threshold=validation.threshold,
        inherited_share=plan.coverage.get("inherited_share"),
        word_vector_share=plan.coverage.get("word_vector_share"),
        registered=registered,
        warnings=warnings,
    )
