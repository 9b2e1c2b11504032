"""Scoring every model's answers on the same resamples, and arranging them as tables."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from eyescribe.comparison.plan import Contender, Origin, TablePlan
from eyescribe.comparison.results import Comparison, Line, Seed, Table, cells, pooled
from eyescribe.evaluation.batch import Answers, Reading
from eyescribe.evaluation.controls import (
    DERIVED,
    against_controls,
    best_constant,
    collapse,
    constant_findings,
    from_templates,
)
from eyescribe.inference.warnings import model_warnings
from eyescribe.scoring.bootstrap import Estimates, holm
from eyescribe.scoring.overlap import distinct
from eyescribe.scoring.scorer import Reports, Scored, ScoringOptions
from eyescribe_data.record import Entry
from eyescribe_data.store import Dataset
from eyescribe_data.text import strictest

CONSTANT, BLIND = "Constant report", "Constant findings"


class Answered(NamedTuple):
    run_id: str | None
    bundle: Path
    answers: Answers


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
    dataset: Dataset,
    options: ScoringOptions,
) -> Judged:
    models = list(answered.values())
    entries = dataset.reported(options.split)
    # A model that never learned punctuation must not lose points for that.
    keep = strictest(model.answers.metadata.recipe.text.keep for model in models)
    scorer = options.scorer(dataset, keep, entries)
    constants = {CONSTANT: Reports.of([best_constant(dataset, scorer.tokens.split)] * len(entries))}
    if scorer.clinical.applies:
        constants[BLIND] = Reports.of(constant_findings(dataset, options.lexicon, entries))

    entrants = [_entrants(table, answered, constants, dataset) for table in tables]
    every = (reports for table in entrants for e in table for reports in e.reports + e.shuffled)
    scored = scorer.score({reports: reports for reports in every})
    baseline = {name: scored[reports].estimates for name, reports in constants.items()}
    finished = [
        _table(plan, table, scored, baseline) for plan, table in zip(tables, entrants, strict=True)
    ]

    warnings = [warning for model in models for warning in model_warnings(model.answers.metadata)]
    if any("(derived keywords)" in row.name for table in finished for row in table.rows):
        warnings.append(DERIVED)
    manifest = dataset.manifest
    comparison = Comparison(
        dataset=manifest.reference,
        synthetic=manifest.synthetic,
        language=manifest.language,
        split=options.split,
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
    dataset: Dataset,
) -> list[_Entrant]:
    """A table's models, and then its controls."""
    entrants: list[_Entrant] = []
    for contender in table.contenders:
        entrant = _entrant(contender, [answered[origin] for origin in contender.origins])
        if entrant.name in (earlier.name for earlier in entrants):
            entrant = entrant._replace(name=f"{entrant.name}, row {len(entrants) + 1}")
        entrants.append(entrant)
    subject, first = entrants[-1], answered[table.contenders[-1].origins[0]]
    answers = [answered[origin].answers for origin in table.contenders[-1].origins]
    filled = [
        from_templates(dataset, a.metadata, a.model.entries, a.model.keywords) for a in answers
    ]
    template = _Entrant(
        "Classify, then fill a template", subject.models, [*filter(None, filled)], []
    )
    return [
        *entrants,
        *([template] if template.reports else []),
        *(_Entrant(name, [None], [reports], []) for name, reports in constants.items()),
        _Entrant("Retrieval", [None], [Reports.of(e.report for e in first.answers.neighbours)], []),
        _Entrant(f"{subject.name}, images shuffled", subject.models, subject.shuffled, []),
    ]


def _entrant(contender: Contender, models: list[Answered]) -> _Entrant:
    name, first = contender.name, models[0].answers
    own = contender.keywords == "own" and bool(first.model.from_own_keywords)
    if first.metadata.keywords and not first.metadata.recipe.traits.decides:
        name += f" ({first.metadata.keywords.origin if own else 'predicted'} keywords)"

    def texts(reading: Reading) -> Reports:
        return Reports.of(reading.from_own_keywords) if own else reading.reports

    answers = [model.answers for model in models]
    return _Entrant(
        name, models, [texts(a.model) for a in answers], [texts(a.shuffled) for a in answers]
    )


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
    objective = models[0].answers.metadata.objective
    warnings = against_controls(
        objective, mean, constants[CONSTANT], shuffled, constants.get(BLIND)
    )
    warnings += [warning for seed in seeds for warning in collapse(seed.pairs)]
    return replace(
        line, shuffled_bleu4=shuffled["bleu4"].value, warnings=[*dict.fromkeys(warnings)]
    )


def _seed(model: Answered | None, scored: Scored) -> Seed:
    return Seed(
        seed=model.answers.metadata.recipe.train.seed if model else None,
        run_id=model.run_id if model else None,
        model=str(model.bundle) if model else None,
        scores=scored.row,
        character_scores=scored.character_row if scored.by_character else None,
        findings=scored.clinical.findings,
        urgent_misses=scored.clinical.urgent_misses,
        invented=scored.clinical.invented,
    )
