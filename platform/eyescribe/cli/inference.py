"""`evaluate`, `score` and `predict`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from eyescribe.cli.console import AsJson, Data, Model, Output, command, score_table

if TYPE_CHECKING:
    from eyescribe.evaluation import Evaluation

Split = Literal["train", "val", "test"]


def evaluate(
    model: Model,
    data: Data,
    split: Annotated[Split, typer.Option(help="Choose on val; score test once.")] = "test",
    as_json: AsJson = False,
) -> None:
    """Score a model beside a constant report, retrieval and shuffled images."""
    with command(as_json) as output:
        from eyescribe.bundle import read_card
        from eyescribe.corpus import for_model, scored
        from eyescribe.references import find_model
        from eyescribe.settings import Settings
        from eyescribe.synthetic import open_dataset

        settings = Settings.from_environment()
        dataset = open_dataset(settings.datasets, data)
        folder = find_model(model, settings).folder
        card = read_card(folder)
        scored(for_model(dataset, card), card.recipe, split)  # a refusal need not wait for torch

        from eyescribe import evaluation, predictor

        loaded = predictor.Model(folder)
        show_evaluation(evaluation.evaluate(loaded, dataset, split, settings.storage), output)


def show_evaluation(result: "Evaluation", output: Output) -> None:
    synthetic = " (synthetic)" if result.synthetic else ""
    parts: list[object] = [
        f"{result.dataset}{synthetic}, {result.split} split: {result.records} records"
    ]
    if rows := result.rows:
        how = f" ({result.keyword_source} keywords)" if result.keyword_source else ""
        named = {(f"model{how}" if name == "model" else name): row for name, row in rows.items()}
        parts += [f"Reports, scored on {result.tokens}", score_table(named)]
    if result.keyword_rows:
        parts += [f"Keywords at τ {result.threshold}", score_table(result.keyword_rows)]
    output.show(asdict(result), *parts)


def score(
    hypotheses: Annotated[Path, typer.Argument(help="Generated reports, one a line.")],
    references: Annotated[list[Path], typer.Argument(help="True reports, in the same order.")],
    tokens: Annotated[
        Literal["whitespace", "words", "chars"], typer.Option(help="What counts as a token.")
    ] = "words",
    language: Annotated[
        Literal["en", "zh"] | None, typer.Option(help="By default, that of the references.")
    ] = None,
    dictionary: Annotated[Path | None, typer.Option(help="Chinese terms, one a line.")] = None,
    as_json: AsJson = False,
) -> None:
    """Score text files."""
    with command(as_json) as output:
        from eyescribe import scores
        from eyescribe_data.text import Tokenizer, language_of, read_dictionary

        written, true = scores.read_parallel(hypotheses, references)
        tokenizer = Tokenizer(
            language or language_of(text for texts in true for text in texts),
            tuple(read_dictionary(dictionary) if dictionary else ()),
        )
        choices: dict[str, tuple[scores.Tokenize, str]] = {
            "words": (tokenizer.split, tokenizer.description),
            "whitespace": (str.split, "tokens between spaces"),
            "chars": (scores.characters, "characters"),
        }
        split, description = choices[tokens]
        result = scores.score(written, true, split)
        output.show(
            {**result, "records": len(written), "tokens": description},
            f"{len(written)} reports, scored on {description}",
            score_table({"": result}),
        )


def predict(
    model: Model,
    images: Annotated[list[Path] | None, typer.Argument(help="One record's images.")] = None,
    keywords: Annotated[str, typer.Option(help="Phrases between commas; else predicted.")] = "",
    flow: Annotated[str, typer.Option(help="Nine values between commas, or JSON.")] = "",
    data: Annotated[str | None, typer.Option(help="Write for a whole dataset instead.")] = None,
    out: Annotated[Path | None, typer.Option(help="With --data: a .csv or .parquet file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a report for one record's images, or for every record of a dataset."""
    with command(as_json) as output:
        from eyescribe_data.errors import InputError

        if images and not (data or out):
            _predict_record(model, images, keywords, flow, output)
        elif data and out and not (images or keywords or flow):
            _predict_dataset(model, data, out, output)
        else:
            raise InputError("Give one record's images, or else --data and --out.")


def _predict_record(
    model: str, images: list[Path], keywords: str, flow: str, output: Output
) -> None:
    from eyescribe.bundle import read_card
    from eyescribe.references import find_model
    from eyescribe.settings import Settings
    from eyescribe_data.fields import parse_flow, parse_keywords
    from eyescribe_data.images import read_image

    phrases, readings = parse_keywords(keywords), parse_flow(flow)
    contents = [read_image(path) for path in images]
    folder = find_model(model, Settings.from_environment()).folder

    from eyescribe.predictor import Predictor

    prediction = Predictor(folder).predict(contents, keywords=phrases, flow=readings)
    warnings = read_card(folder).caveats_for(phrases, readings)
    lines = [prediction.report] if prediction.report is not None else []
    if source := prediction.keyword_source:
        lines.append(f"{source.title()} keywords: {', '.join(prediction.keywords)}")
    output.show({**asdict(prediction), "warnings": warnings}, *lines)


def _predict_dataset(model: str, data: str, out: Path, output: Output) -> None:
    from eyescribe.references import find_model
    from eyescribe.settings import Settings
    from eyescribe.synthetic import open_dataset
    from eyescribe_data.spreadsheets import check_destination, write_table

    check_destination(out)
    settings = Settings.from_environment()
    dataset = open_dataset(settings.datasets, data)
    folder = find_model(model, settings).folder

    from eyescribe import corpus, predictor, reading

    loaded, records = predictor.Model(folder), dataset.manifest.records
    reader = reading.Reader(loaded, corpus.for_model(dataset, loaded.card), settings.storage)
    write_table(out, reader.table())
    output.show(
        {"records": records, "path": str(out.resolve()), "warnings": loaded.card.caveats()},
        f"Wrote {records} rows to {out}",
    )
