"""`score` and `findings`, which read reports from files and need no model."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

from eyescribe.api.calls import Files, checked, optional_path, paths
from eyescribe.evaluation.results import accuracy_table, finding_tables, score_table
from eyescribe.scoring.display import Shown, TextTable
from eyescribe.scoring.findings import TrueFindings
from eyescribe.scoring.overlap import characters
from eyescribe.scoring.report_files import read_parallel, read_reports
from eyescribe.scoring.scorer import Reports, Scorer, Tokens, Truth, intervals_of
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.text import HAN, Language, Tokenizer, language_of, read_dictionary


@checked
def score(
    hypotheses: str | Path,
    references: Files,
    *,
    tokens: Literal["whitespace", "words", "chars"] = "words",
    language: Language | None = None,
    dictionary: str | Path | None = None,
    encoding: str = "utf-8",
    lexicon: str | Path | None = None,
    meteor: bool = True,
) -> Shown:
    """Score text files."""
    dictionary, lexicon = optional_path(dictionary), str(lexicon) if lexicon else None

    written, true = read_parallel(Path(hypotheses), paths(references), encoding)
    language = language or language_of(text for texts in true for text in texts)
    tokenizer = Tokenizer(
        language, tuple(read_dictionary(dictionary, encoding) if dictionary else ())
    )
    choices = {
        "words": Tokens.words(tokenizer),
        "whitespace": Tokens(str.split, "tokens between spaces"),
        "chars": Tokens(characters, "characters"),
    }
    chosen = choices[tokens]
    also = choices["chars"] if language == "zh" and tokens != "chars" else None
    lines = [f"line {n}" for n, _ in enumerate(written, 1)]
    truth = Truth(lines, lines, [texts[0] for texts in true], true)
    loaded = load_lexicon(lexicon)
    findings = TrueFindings(loaded, language, [*map(loaded.reader(language), truth.reports)])
    scorer = Scorer(truth, findings, chosen, also, meteor)
    [scored] = scorer.score({"": Reports.of(written)}).values()

    clinical = scored.clinical
    rows = {chosen.description: scored.row}
    intervals = {chosen.description: intervals_of(scored.estimates)}
    if also:
        rows["characters"] = scored.character_row
        intervals["characters"] = intervals_of(scored.by_character)
    return Shown(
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
        score_table(rows, intervals),
        *finding_tables(clinical.findings, clinical.urgent_misses, clinical.invented),
        *([accuracy_table(clinical.findings)] if clinical.findings else []),
    )


@checked
def findings(
    file: str | Path,
    *,
    lexicon: str | Path | None = None,
    language: Language | None = None,
    encoding: str = "utf-8",
) -> Shown:
    """Show each finding that reports mention, with its status and side."""
    file, lexicon = Path(file), str(lexicon) if lexicon else None

    loaded, reports = load_lexicon(lexicon), []
    # A line of abbreviations alone is in the language of a lexicon that has only one.
    plain: Literal["en", "zh"] = "en" if any(f.en for f in loaded.findings) else "zh"
    for text in read_reports(file, encoding):
        mentions = loaded.reader(language or ("zh" if HAN.search(text) else plain)).mentions(text)
        reports.append(
            [{"finding": m.finding, "status": m.status, "side": m.side} for m in mentions]
        )
    rows = [
        [number, *(value or "" for value in mention.values())]
        for number, mentions in enumerate(reports, 1)
        for mention in mentions or [{"finding": "(none)", "status": "", "side": ""}]
    ]
    return Shown({"reports": reports}, TextTable(["Report", "Finding", "Status", "Side"], rows))
