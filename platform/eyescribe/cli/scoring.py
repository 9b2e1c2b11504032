"""`evaluate`, `crossval`, `calibrate`, `compare`, `score` and `findings`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import eyescribe
from eyescribe.cli.console import (
    AsJson,
    Assignments,
    Data,
    Encoding,
    Gallery,
    LexiconName,
    Model,
    SeveralData,
    Workers,
    command,
)

Meteor = Annotated[bool, typer.Option(help="METEOR needs Java, and about 15 s to start.")]
By = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="Also score each subgroup. age=50,65 cuts numbers."),
]
Sources = Annotated[
    list[str] | None,
    typer.Option(help="Score against `report`, `keywords` or a column; may be repeated."),
]
Label = Annotated[
    list[str] | None,
    typer.Option(metavar="LABEL=FINDING", help="Match the data's label to the model's; likewise."),
]


def evaluate(
    model: Model,
    data: Data,
    split: Annotated[
        Literal["train", "val", "test", "all"],
        typer.Option(help="Choose on val; score test once. `all` is for another site's data."),
    ] = "test",
    by: By = None,
    truth: Sources = None,
    label: Label = None,
    out: Annotated[Path | None, typer.Option(help="A folder for a study report.")] = None,
    gallery: Gallery = True,
    lexicon: LexiconName = None,
    references: Annotated[
        Literal["whole", "decoded"],
        typer.Option(help="`decoded` cuts them and hides rare words, as R2Gen's code does."),
    ] = "whole",
    meteor: Meteor = True,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Score a model beside a constant report, retrieval and shuffled images."""
    with command(as_json) as output:
        result = eyescribe.evaluate(
            model,
            data,
            split=split,
            by=by,
            truth=truth,
            label=label,
            out=out,
            gallery=gallery,
            lexicon=lexicon,
            references=references,
            meteor=meteor,
            workers=workers,
        )
        output.show_result(result)


def crossval(
    recipe: Annotated[str, typer.Argument(help="A preset's name or a .yaml file.")],
    data: SeveralData,
    folds: Annotated[int, typer.Option(help="How many parts to divide the patients into.")] = 5,
    assignments: Assignments = None,
    by: By = None,
    truth: Sources = None,
    label: Label = None,
    include_test: Annotated[
        bool, typer.Option("--include-test", help="Also use a test split that your files stated.")
    ] = False,
    learning_curve: Annotated[
        bool,
        typer.Option("--learning-curve", help="Also train on a quarter and a half of the data."),
    ] = False,
    out: Annotated[Path | None, typer.Option(help="A folder; by default crossval/.")] = None,
    gallery: Gallery = True,
    lexicon: LexiconName = None,
    meteor: Meteor = True,
    workers: Workers = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Train every fold anew.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score a recipe by cross-validation, and write a study report. Run it again to resume."""
    with command(as_json) as output:
        result = eyescribe.crossval(
            recipe,
            data,
            folds=folds,
            overrides=assignments,
            include_test=include_test,
            learning_curve=learning_curve,
            by=by,
            truth=truth,
            label=label,
            out=out,
            gallery=gallery,
            lexicon=lexicon,
            meteor=meteor,
            workers=workers,
            fresh=fresh,
        )
        output.show_result(result)


def calibrate(
    model: Model,
    data: Data,
    sensitivity: Annotated[float, typer.Option(help="What each finding must reach.")] = 0.95,
    truth: Sources = None,
    label: Label = None,
    name: Annotated[str | None, typer.Option(help="By default the model's own name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Set a model's thresholds from about a hundred labelled records of another site."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.calibrate(
                model, data, sensitivity=sensitivity, truth=truth, label=label, name=name
            )
        )


def score(
    hypotheses: Annotated[
        Path, typer.Argument(help="Generated reports: .txt, .csv or COCO's .json.")
    ],
    references: Annotated[list[Path], typer.Argument(help="True reports, in the same order.")],
    tokens: Annotated[
        Literal["whitespace", "words", "chars"], typer.Option(help="What counts as a token.")
    ] = "words",
    language: Annotated[
        Literal["en", "zh"] | None, typer.Option(help="By default, that of the references.")
    ] = None,
    dictionary: Annotated[Path | None, typer.Option(help="Chinese terms, one a line.")] = None,
    encoding: Encoding = "utf-8",
    lexicon: LexiconName = None,
    meteor: Meteor = True,
    as_json: AsJson = False,
) -> None:
    """Score text files."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.score(
                hypotheses,
                references,
                tokens=tokens,
                language=language,
                dictionary=dictionary,
                encoding=encoding,
                lexicon=lexicon,
                meteor=meteor,
            )
        )


def findings(
    file: Annotated[Path, typer.Argument(help="Reports: one a line, or a .csv of one column.")],
    lexicon: LexiconName = None,
    language: Annotated[
        Literal["en", "zh"] | None, typer.Option(help="By default, that of each report.")
    ] = None,
    encoding: Encoding = "utf-8",
    as_json: AsJson = False,
) -> None:
    """Show each finding that reports mention, with its status and side."""
    with command(as_json) as output:
        output.show_result(
            eyescribe.findings(file, lexicon=lexicon, language=language, encoding=encoding)
        )


def compare(
    items: Annotated[
        list[str],
        typer.Argument(help="Tables, recipes and models. `eyescribe recipes` lists the presets."),
    ],
    data: Data,
    out: Annotated[Path | None, typer.Option(help="A folder; by default comparison/.")] = None,
    seeds: Annotated[str, typer.Option(help="How many for each recipe, or a list: 1,5,9.")] = "1",
    assignments: Assignments = None,
    split: Annotated[
        Literal["train", "val", "test"] | None, typer.Option(help="By default val.")
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Cross-validate on the same folds.")] = None,
    lexicon: LexiconName = None,
    meteor: Meteor = True,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Train what is missing, and score models side by side. Run it again to resume."""
    with command(as_json) as output:
        result = eyescribe.compare(
            items,
            data,
            out=out,
            seeds=seeds,
            overrides=assignments,
            split=split,
            folds=folds,
            lexicon=lexicon,
            meteor=meteor,
            workers=workers,
        )
        output.show_result(result)
