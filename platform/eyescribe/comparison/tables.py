"""Several models' evaluations side by side, with the paired differences between them."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from eyescribe.comparison.plan import Contender, Origin, TablePlan
from eyescribe.comparison.results import TESTED, Comparison, Line, Seed, Table, cells, pooled
from eyescribe.evaluation.controls import DERIVED, against_controls, collapse
from eyescribe.evaluation.evaluate import Judged, scored_together
from eyescribe.evaluation.outcomes import OWN_SHUFFLED
from eyescribe.inference.warnings import model_warnings
from eyescribe.scoring.bootstrap import Estimates, holm
from eyescribe.scoring.overlap import distinct
from eyescribe.scoring.scorer import Scored
from eyescribe_data.record import Entry

CONTROLS = {"constant": "Constant report", "constant_findings": "Constant findings"}
CONTROLS |= {"retrieval": "Retrieval"}


class Evaluated(NamedTuple):
    run_id: str | None
    bundle: Path | None
    """A cross-validation has one for each fold, and names none."""
    judged: Judged


@dataclass(frozen=True)
class Compared:
    comparison: Comparison
    entries: list[Entry]
    shown: list[dict[str, Scored]]
    """For each table, each model's first seed, by the row's name."""


class _Entrant(NamedTuple):
    name: str
    models: Sequence[Evaluated | None]
    """This and the next two lists have an item for each seed."""
    scored: list[Scored]
    shuffled: list[Scored]
    """Empty for a control."""


def side_by_side(tables: Sequence[TablePlan], models: Mapping[Origin, Evaluated]) -> Compared:
    """The last model of each table is its subject, whose outcomes must have their controls."""
    origins = [*dict.fromkeys([tables[0].contenders[-1].origins[0], *models])]
    rows = dict(zip(origins, scored_together([models[o].judged for o in origins]), strict=True))
    first = models[origins[0]]
    scorer, outcomes = first.judged.scorer, first.judged.outcomes
    if not scorer.clinical.applies:
        rows = {
            o: {k: v for k, v in own.items() if k != "constant_findings"} for o, own in rows.items()
        }
    entrants = [_entrants(table, models, rows) for table in tables]
    finished = [_table(*pair, rows[origins[0]]) for pair in zip(tables, entrants, strict=True)]

    warnings = [w for one in models.values() for w in model_warnings(one.judged.outcomes.metadata)]
    warnings += outcomes.warnings
    if any("(derived keywords)" in row.name for table in finished for row in table.rows):
        warnings.append(DERIVED)
    manifest = outcomes.dataset.manifest
    comparison = Comparison(
        dataset=manifest.reference,
        synthetic=manifest.synthetic,
        language=manifest.language,
        split=first.judged.options.split if first.bundle else "all",
        folds=None if first.bundle else outcomes.metadata.recipe.split.folds,
        records=len(outcomes.records),
        patients=scorer.bootstrap.patients,
        tokens=scorer.tokens.description,
        tables=finished,
        warnings=[*dict.fromkeys(warnings), *scorer.warnings],
    )
    shown = [{e.name: e.scored[0] for e in table if e.shuffled} for table in entrants]
    return Compared(comparison, outcomes.entries, shown)


def _entrants(
    table: TablePlan, models: Mapping[Origin, Evaluated], rows: Mapping[Origin, dict[str, Scored]]
) -> list[_Entrant]:
    """A table's models, and then its controls."""
    entrants: list[_Entrant] = []
    for contender in table.contenders:
        seeds = [rows[origin] for origin in contender.origins]
        entrant = _entrant(contender, [models[origin] for origin in contender.origins], seeds)
        if entrant.name in (earlier.name for earlier in entrants):
            entrant = entrant._replace(name=f"{entrant.name}, row {len(entrants) + 1}")
        entrants.append(entrant)
    subject = entrants[-1]
    if filled := [own["template"] for own in seeds if "template" in own]:
        entrants.append(_Entrant("Classify, then fill a template", subject.models, filled, []))
    return [
        *entrants,
        *(
            _Entrant(name, [None], [seeds[0][k]], [])
            for k, name in CONTROLS.items()
            if k in seeds[0]
        ),
        _Entrant(f"{subject.name}, images shuffled", subject.models, subject.shuffled, []),
    ]


def _entrant(
    contender: Contender, models: list[Evaluated], seeds: list[dict[str, Scored]]
) -> _Entrant:
    name, metadata = contender.name, models[0].judged.outcomes.metadata
    rows = "model", "shuffled_images"
    if (known := metadata.keywords) and not metadata.recipe.traits.decides:
        own = contender.keywords == "own" and OWN_SHUFFLED in seeds[0]
        rows = (f"{known.origin}_keywords", OWN_SHUFFLED) if own else rows
        name += f" ({known.origin if own else 'predicted'} keywords)"
    written, shuffled = ([seed[row] for seed in seeds] for row in rows)
    return _Entrant(name, models, written, shuffled)


def _table(plan: TablePlan, entrants: list[_Entrant], controls: Mapping[str, Scored]) -> Table:
    subject = entrants[len(plan.contenders) - 1]
    best = pooled(subject.scored)
    lines = [_line(entrant, {} if entrant is subject else best, controls) for entrant in entrants]
    for key in TESTED:
        tested = [
            (line, p)
            for line in lines
            if key in line.behind and not line.control and (p := line.behind[key].p)
        ]
        for (line, _), p in zip(tested, holm([p for _, p in tested]), strict=True):
            line.adjusted[key] = p
    lines = [replace(line, p_holm=line.adjusted.get("bleu4")) for line in lines]
    return Table(plan.title, plan.description, subject.name, lines)


def _line(entrant: _Entrant, subject: Estimates, controls: Mapping[str, Scored]) -> Line:
    seeds, mean = entrant.scored, pooled(entrant.scored)
    line = Line(
        name=entrant.name,
        control=not entrant.shuffled,
        scores=cells([seed.estimates for seed in seeds]),
        character_scores=cells([seed.by_character for seed in seeds]),
        distinct=statistics.mean(distinct(seed.pairs) for seed in seeds),
        seeds=[
            _seed(*pair, not entrant.shuffled) for pair in zip(entrant.models, seeds, strict=True)
        ],
        behind={key: estimate.minus(mean[key]) for key, estimate in subject.items()},
    )
    if not (entrant.shuffled and (model := entrant.models[0])):
        return line
    shuffled, blind = pooled(entrant.shuffled), controls.get("constant_findings")
    warnings = against_controls(
        model.judged.outcomes.metadata.objective,
        mean,
        controls["constant"].estimates,
        shuffled,
        blind.estimates if blind else None,
    )
    warnings += [warning for seed in seeds for warning in collapse(seed.pairs)]
    return replace(
        line,
        shuffled_bleu4=shuffled["bleu4"].value,
        triage=_mean_triage(line.seeds),
        warnings=[*dict.fromkeys(warnings)],
    )


def _mean_triage(seeds: Sequence[Seed]) -> dict[str, float | None] | None:
    if not (scores := [seed.triage for seed in seeds if seed.triage]):
        return None
    values = {key: [getattr(own, key) for own in scores] for key in scores[0].intervals}
    return {key: None if None in own else statistics.fmean(own) for key, own in values.items()}


def _seed(model: Evaluated | None, scored: Scored, is_control: bool) -> Seed:
    return Seed(
        seed=model.judged.outcomes.metadata.recipe.train.seed if model else None,
        run_id=model.run_id if model else None,
        model=str(model.bundle) if model and model.bundle else None,
        scores=scored.row,
        character_scores=scored.character_row if scored.by_character else None,
        findings=scored.clinical.findings,
        urgent_misses=scored.clinical.urgent_misses,
        invented=scored.clinical.invented,
        triage=model.judged.triage if model and not is_control else None,
    )
