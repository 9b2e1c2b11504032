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
        from eyescribe.references import find_model
        from eyescribe.settings import Settings
        from eyescribe.synthetic import open_dataset

        settings = Settings.from_environment()
        dataset = open_dataset(settings.datasets, data)
        dataset.reported(split)  # refuses an empty split before torch loads
        folder = find_model(model, settings).folder

        from eyescribe import evaluation, predictor

        loaded = predictor.Model(folder)
        show_evaluation(evaluation.evaluate(loaded, dataset, split, settings.storage), output)


def show_evaluation(result: "Evaluation", output: Output) -> None:
    output.show(
        asdict(result),
        f"{result.dataset}{' (synthetic)' if result.synthetic else ''}, {result.split} split: "
        f"{result.records} records, scored on {result.tokens}",
        score_table(result.rows),
    )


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
    keywords: Annotated[str, typer.Option(help="Phrases between commas.")] = "",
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

    extras = bool(parse_flow(flow) or parse_keywords(keywords))
    contents = [read_image(path) for path in images]
    folder = find_model(model, Settings.from_environment()).folder

    from eyescribe.predictor import Predictor

    prediction = Predictor(folder).predict(contents)
    warnings = read_card(folder).caveats(keywords_or_flow=extras)
    output.show({**asdict(prediction), "warnings": warnings}, prediction.report)


def _predict_dataset(model: str, data: str, out: Path, output: Output) -> None:
    from eyescribe.references import find_model
    from eyescribe.settings import Settings
    from eyescribe.synthetic import open_dataset
    from eyescribe_data.spreadsheets import check_destination, write_table

    check_destination(out)
    settings = Settings.from_environment()
    dataset = open_dataset(settings.datasets, data)
    folder = find_model(model, settings).folder

    from eyescribe import evaluation, predictor

    loaded, entries = predictor.Model(folder), dataset.entries
    columns = {
        "id": [entry.id for entry in entries],
        "split": [str(entry.split) for entry in entries],
        "report": evaluation.write_reports(loaded, dataset, entries, settings.storage),
        "reference": [entry.report for entry in entries],
    }
    write_table(out, columns)
    output.show(
        {"records": len(entries), "path": str(out.resolve()), "warnings": loaded.card.caveats()},
        f"Wrote {len(entries)} reports to {out}",
    )
