"""`promote` and `rollback`."""

from dataclasses import asdict
from typing import Annotated

import typer

from eyescribe.cli.console import AsJson, Workers, command, open_settings, table
from eyescribe.scoring.labels import SCORE_NAMES, number, with_interval


def promote(
    model: Annotated[
        str, typer.Argument(help="NAME for its @candidate, NAME@ALIAS, NAME@VERSION or a run id.")
    ],
    data: Annotated[
        str | None, typer.Option(help="Whose val split to score; by default the model's own.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="For a run id: the registered name.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Whatever the scores. This is recorded.")
    ] = False,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Make a model @champion, if it beats a constant report and is no worse than the champion."""
    with command(as_json) as output:
        from eyescribe import promotion
        from eyescribe.tracking.registry import Registry

        registry = Registry(open_settings())
        candidate = promotion.find_candidate(registry, model, name)
        move, contest = promotion.promote(registry, candidate, data, force, workers)
        lines: list[object] = []
        if contest.metric:
            rows = [[role, number(score)] for role, score in contest.scores.items()]
            if gain := contest.gain:
                rows.append(["gain (95% interval)", with_interval(gain.value, gain.interval, "+")])
            lines.append(f"{contest.dataset}, {contest.records} validation records")
            lines.append(table(["", SCORE_NAMES[contest.metric]], rows))
        lines.append(f"Version {move.version} of {candidate.name} is its @champion.")
        if move.previous:
            lines.append(f"Back to version {move.previous}: eyescribe rollback {candidate.name}")
        overruled = [f"Overruled by --force: {objection}" for objection in contest.objections]
        output.show(
            {"name": candidate.name}
            | move.model_dump(include={"version", "previous", "forced"})
            | asdict(contest)
            | {"warnings": overruled + contest.warnings},
            *lines,
        )


def rollback(
    name: Annotated[str, typer.Argument(help="A registered model.")], as_json: AsJson = False
) -> None:
    """Give @champion back to the version that had it before the last promotion."""
    with command(as_json) as output:
        from eyescribe.promotion import roll_back
        from eyescribe.tracking.registry import Registry

        name = name.removesuffix("@champion")
        move = roll_back(Registry(open_settings()), name)
        output.show(
            {"name": name} | move.model_dump(include={"version", "previous"}),
            f"Version {move.version} of {name} is its @champion again, after {move.previous}.",
        )
