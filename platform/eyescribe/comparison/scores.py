"""Scoring every model's answers on the same resamples, and arranging them as tables."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from eyescribe.comparison.plan import Contender, Origin, TablePlan
from eyescribe.comparison.results import Comparison, Line, Seed, Table, cells, pooled
from eyescribe.evaluation.controls import (
    DERIVED,
    against_controls,
    collapse,
)
from eyescribe.evaluation.outcomes import OWN_SHUFFLED, Outcomes
from eyescribe.inference.warnings import model_warnings
from eyescribe.scoring.bootstrap import Estimates, holm
from eyescribe.scoring.overlap import distinct
from eyescribe.scoring.scorer import Reports, Scored, ScoringOptions
from eyescribe_data.record import Entry
from eyescribe_data.text import Keep

CONSTANT, BLIND = "Constant report", "Constant findings"


class Answered(NamedTuple):
    run_id: str | None
    bundle: Path | None
    """A cross-validation has one for each fold, and names none."""
    outcomes: Outcomes


@dataclass(frozen=True)
class Judged:
    comparison: Comparison
    entries: list[Entry]
    shown: list[dict[str, Scored]]
    """For each table, each model's first seed, by the row's name."""


class _Entrant(NamedTuple):
    name: str
    models: Sequence[Answered | None]
    """This and the next two lists have an item for each seed."""
    reports: list[Reports]
    shuffled: list[Reports]
    """Empty for a control."""


def judge(
    tables: Sequence[TablePlan],
    answered: Mapping[Origin, Answered],
    options: ScoringOptions,
    keep: Keep,
) -> Judged:
    """The subjects' outcomes must have their controls."""
    models, first = list(answered.values()), answered[tables[0].contenders[-1].origins[0]].outcomes
    dataset, entries, folds = first.dataset, first.entries, first.metadata.recipe.split.folds
    scorer = options.scorer(dataset, keep, entries)
    constants = {CONSTANT: first.reports["constant"]}
    if scorer.clinical.applies:
        constants[BLIND] = first.reports["constant_findings"]

    entrants = [_entrants(table, answered, constants) for table in tables]
    every = (reports for table in entrants for e in table for reports in e.reports + e.shuffled)
    scored = scorer.score({reports: reports for reports in every})
    baseline = {name: scored[reports].estimates for name, reports in constants.items()}
    finished = [
        _table(plan, table, scored, baseline) for plan, table in zip(tables, entrants, strict=True)
    ]

    warnings = [warning for model in models for warning in model_warnings(model.outcomes.metadata)]
    warnings += first.warnings
    if any("(derived keywords)" in row.name for table in finished for row in table.rows):
        warnings.append(DERIVED)
    manifest, pooled_folds = dataset.manifest, not models[0].bundle
    comparison = Comparison(
        dataset=manifest.reference,
        synthetic=manifest.synthetic,
        language=manifest.language,
        split="all" if pooled_folds else options.split,
        folds=folds if pooled_folds else None,
        records=len(entries),
        patients=scorer.bootstrap.patients,
        tokens=scorer.tokens.description,
        tables=finished,
        warnings=[*dict.fromkeys(warnings), *scorer.warnings],
    )
    shown = [{e.name: scored[e.reports[0]] for e in table if e.shuffled} for table in entrants]
    return Judged(comparison, entries, shown)


def _entrants(
    table: TablePlan,
    answered: Mapping[Origin, Answered],
    constants: Mapping[str, Reports],
) -> list[_Entrant]:
    """A table's models, and then its controls."""
    entrants: list[_Entrant] = []
    for contender in table.contenders:
        entrant = _entrant(contender, [answered[origin] for origin in contender.origins])
        if entrant.name in (earlier.name for earlier in entrants):
            entrant = entrant._replace(name=f"{entrant.name}, row {len(entrants) + 1}")
        entrants.append(entrant)
    subject = entrants[-1]
    seeds = [answered[origin].outcomes.reports for origin in table.contenders[-1].origins]
    filled = [rows["template"] for rows in seeds if "template" in rows]
    template = _Entrant("Classify, then fill a template", subject.models, filled, [])
    retrieved = seeds[0].get("retrieval")
    return [
        *entrants,
        *([template] if template.reports else []),
        *(_Entrant(name, [None], [reports], []) for name, reports in constants.items()),
        *([_Entrant("Retrieval", [None], [retrieved], [])] if retrieved else []),
        _Entrant(f"{subject.name}, images shuffled", subject.models, subject.shuffled, []),
    ]


def _entrant(contender: Contender, models: list[Answered]) -> _Entrant:
    name, metadata = contender.name, models[0].outcomes.metadata
    seeds, rows = [model.outcomes.reports for model in models], ("model", "shuffled_images")
    if (known := metadata.keywords) and not metadata.recipe.traits.decides:
        own = contender.keywords == "own" and OWN_SHUFFLED in seeds[0]
        rows = (f"{known.origin}_keywords", OWN_SHUFFLED) if own else rows
        name += f" ({known.origin if own else 'predicted'} keywords)"
    written, shuffled = ([seed[row] for seed in seeds] for row in rows)
    return _Entrant(name, models, written, shuffled)


def _table(
    plan: TablePlan,
    entrants: list[_Entrant],
    scored: Mapping[Reports, Scored],
    constants: Mapping[str, Estimates],
) -> Table:
    subject = entrants[len(plan.contenders) - 1]
    best = pooled([scored[reports] for reports in subject.reports])
    lines = [_line(e, scored, {} if e is subject else best, constants) for e in entrants]
    tested = {
        n: p
        for n, line in enumerate(lines)
        if line.behind and not line.control and (p := line.behind["bleu4"].p)
    }
    for n, p in zip(tested, holm([*tested.values()]), strict=True):
        lines[n] = replace(lines[n], p_holm=p)
    return Table(plan.title, plan.description, subject.name, lines)


def _line(
    entrant: _Entrant,
    scored: Mapping[Reports, Scored],
    subject: Estimates,
    constants: Mapping[str, Estimates],
) -> Line:
    seeds = [scored[reports] for reports in entrant.reports]
    mean = pooled(seeds)
    line = Line(
        name=entrant.name,
        control=not entrant.shuffled,
        scores=cells([seed.estimates for seed in seeds]),
        character_scores=cells([seed.by_character for seed in seeds]),
        distinct=statistics.mean(distinct(seed.pairs) for seed in seeds),
        seeds=[_seed(*pair) for pair in zip(entrant.models, seeds, strict=True)],
        behind={key: estimate.minus(mean[key]) for key, estimate in subject.items()},
    )
    if line.control:
        return line
    models = [model for model in entrant.models if model]
    shuffled = pooled([scored[reports] for reports in entrant.shuffled])
    objective = models[0].outcomes.metadata.objective
    warnings = against_controls(
        objective, mean, constants[CONSTANT], shuffled, constants.get(BLIND)
    )
    warnings += [warning for seed in seeds for warning in collapse(seed.pairs)]
    return replace(
        line, shuffled_bleu4=shuffled["bleu4"].value, warnings=[*dict.fromkeys(warnings)]
    )


def _seed(model: Answered | None, scored: Scored) -> Seed:
    return Seed(
        seed=model.outcomes.metadata.recipe.train.seed if model else None,
        run_id=model.run_id if model else None,
        model=str(model.bundle) if model and model.bundle else None,
        scores=scored.row,
        character_scores=scored.character_row if scored.by_character else None,
        findings=scored.clinical.findings,
        urgent_misses=scored.clinical.urgent_misses,
        invented=scored.clinical.invented,
    )
