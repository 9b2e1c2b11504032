"""`evaluate` and `score`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from eyescribe.cli.console import (
    AsJson,
    Data,
    Model,
    Output,
    Split,
    Workers,
    command,
    open_settings,
    table,
)
from eyescribe.scoring.labels import SCORE_NAMES, number, score_cell, with_interval

if TYPE_CHECKING:
    from eyescribe.evaluation.run import Evaluation
    from eyescribe.scoring.clinical import FindingScores, Invention, Miss

LISTED = 20

LexiconName = Annotated[
    str | None,
    typer.Option("--lexicon", help="fundus, ultrasound or a .yaml file. By default the first two."),
]
Meteor = Annotated[bool, typer.Option(help="METEOR needs Java, and about 15 s to start.")]


def evaluate(
    model: Model,
    data: Data,
    split: Split = "test",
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
        from eyescribe.bundle import read_card
        from eyescribe.cli.inference import open_reader
        from eyescribe.corpus import for_scoring
        from eyescribe.evaluation.options import Options
        from eyescribe.references import find_bundle
        from eyescribe.synthetic import open_dataset

        settings = open_settings()
        dataset = open_dataset(settings.datasets, data)
        folder = find_bundle(model, settings)
        dataset = for_scoring(dataset, read_card(folder), split)
        options = Options.of(dataset, split, lexicon, meteor)

        from eyescribe.evaluation import run  # a refusal need not wait for torch

        reader = open_reader(folder, dataset, settings, workers)
        result = run.evaluate(reader, settings.datasets, options, references == "decoded")
        show_evaluation(result, output)


def show_evaluation(result: "Evaluation", output: Output) -> None:
    synthetic = " (synthetic)" if result.synthetic else ""
    parts: list[object] = [
        f"{result.dataset}{synthetic}, {result.split} split: {result.records} records of "
        f"{result.patients} patients. In brackets, 95% intervals."
    ]
    if result.rows:
        how = ", the model's from predicted keywords," if result.keyword_source else ""
        parts += [f"Reports{how} in {result.tokens}", _scores(result.rows, result.intervals)]
        if result.character_rows:
            parts += ["In characters", _scores(result.character_rows, result.character_intervals)]
        gaps = [(name.replace("_", " "), row["bleu4"]) for name, row in result.differences.items()]
        cells = [[name, with_interval(g.value, g.interval, "+"), number(g.p)] for name, g in gaps]
        parts += [table(["Model minus", "BLEU-4", "p"], cells)]
        parts += _clinical(result.findings, result.urgent_misses, result.invented)
    if result.keyword_rows:
        scores = _scores(result.keyword_rows, result.keyword_intervals)
        parts += [f"Keywords at τ {result.threshold}", scores]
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
    lexicon: LexiconName = None,
    meteor: Meteor = True,
    as_json: AsJson = False,
) -> None:
    """Score text files."""
    with command(as_json) as output:
        from eyescribe.scoring.overlap import characters
        from eyescribe.scoring.scorer import Scorer, Tokens, Truth, intervals_of
        from eyescribe.scoring.text_files import read_parallel
        from eyescribe_data.findings.lexicon import load_lexicon
        from eyescribe_data.text import Tokenizer, language_of, read_dictionary

        written, true = read_parallel(hypotheses, references)
        language = language or language_of(text for texts in true for text in texts)
        tokenizer = Tokenizer(language, tuple(read_dictionary(dictionary) if dictionary else ()))
        choices = {
            "words": Tokens.words(tokenizer),
            "whitespace": Tokens(str.split, "tokens between spaces"),
            "chars": Tokens(characters, "characters"),
        }
        chosen = choices[tokens]
        also = choices["chars"] if language == "zh" and tokens != "chars" else None
        lines = [f"line {n}" for n, _ in enumerate(written, 1)]
        truth = Truth(lines, lines, [texts[0] for texts in true], true)
        scorer = Scorer(truth, language, load_lexicon(lexicon), chosen, also, meteor)
        [scored] = scorer.score({"": written}).values()

        clinical = scored.clinical
        rows = {chosen.description: scored.row}
        intervals = {chosen.description: intervals_of(scored.estimates)}
        if also:
            rows["characters"] = scored.character_row
            intervals["characters"] = intervals_of(scored.by_character)
        output.show(
            {
                **scored.row,
                "records": len(written),
                "tokens": chosen.description,
                "intervals": intervals[chosen.description],
                "character_row": rows["characters"] if also else None,
                "character_intervals": intervals["characters"] if also else None,
                "findings": [*map(asdict, clinical.findings)],
                "urgent_misses": [*map(asdict, clinical.urgent_misses)],
                "invented": [*map(asdict, clinical.invented)],
                "warnings": scorer.warnings,
            },
            f"{len(written)} reports. In brackets, 95% intervals.",
            _scores(rows, intervals),
            *_clinical(clinical.findings, clinical.urgent_misses, clinical.invented),
        )


def _scores(
    rows: Mapping[str, Mapping[str, Any]], intervals: Mapping[str, Mapping[str, Any]]
) -> object:
    """Of reports or of keywords, with a line for each score that the rows have."""
    lines = [
        [
            label,
            *(score_cell(key, row[key], intervals[name].get(key)) for name, row in rows.items()),
        ]
        for key, label in SCORE_NAMES.items()
        if all(key in row for row in rows.values())
    ]
    lines.append(["Distinct", *(row["distinct"] for row in rows.values())])
    return table(["", *(name.replace("_", " ") for name in rows)], lines)


def _clinical(
    findings: Sequence["FindingScores"], misses: Sequence["Miss"], invented: Sequence["Invention"]
) -> list[object]:
    parts: list[object] = []
    if findings:
        header = ["Finding", "True", "Stated", "Right", "Wrong side", "Precision", "Recall", "F1"]
        lines = [
            [
                f.finding + " (urgent)" * f.urgent,
                *(f.true, f.stated, f.right, f.wrong_side),
                *(number(f.precision), number(f.recall), with_interval(f.f1, f.f1_interval)),
            ]
            for f in findings
        ]
        parts.append(table(header, lines))
    for title, items in (("Urgent findings missed", misses), ("Invented claims", invented)):
        more = f". --json lists those after the first {LISTED}." if items[LISTED:] else ""
        parts.append(f"{title}: {len(items)}{more}")
        parts += ["  {}: {} ({})".format(*asdict(item).values()) for item in items[:LISTED]]
    return parts
