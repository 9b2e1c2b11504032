"""Writing a new study's reports."""

from collections.abc import Sequence

from eyescribe.evaluation.batch import Pass, Reader
from eyescribe.inference.bundle import BundleMetadata, TrainingData
from eyescribe.inference.warnings import model_warnings
from eyescribe.rating.store import Case, Design, Part, in_one_style, new_secret
from eyescribe_data.errors import InputError
from eyescribe_data.findings.blanks import with_blanks
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.findings.notes import scope_of
from eyescribe_data.record import Entry


def parts_for(metadata: BundleMetadata, only: Part | None) -> tuple[Part, ...]:
    traits = metadata.recipe.traits
    if not metadata.drafts:
        raise InputError("A keyword predictor writes no reports. Name a model that does.")
    has_keywords = traits.reads_keywords or bool(metadata.findings)
    if only == "interpretability" and not has_keywords:
        raise InputError("That study shows a model's keywords. Name a model that reads some.")
    if only:
        return (only,)
    return ("quality", "interpretability") if has_keywords else ("quality",)


def design_study(
    name: str,
    model: str,
    reader: Reader,
    entries: Sequence[Entry],
    parts: tuple[Part, ...],
    seed: int,
    warnings: Sequence[str] = (),
) -> Design:
    metadata, manifest = reader.model.metadata, reader.dataset.manifest
    [reading] = reader.read([Pass(list(entries), drafts=metadata.triages, anyway=True)])
    read = ((metadata.labels and metadata.labels.lexicon) or load_lexicon(None)).reader(
        manifest.language
    )

    def as_shown(entry: Entry, draft: str) -> str:
        """The true report with the draft's kinds of blank and its notes, which would betray it."""
        if not metadata.recipe.traits.decides:
            return entry.report
        return with_blanks(entry.report, entry.eye, manifest.language, read) + scope_of(draft)

    cases = [
        Case(
            id=entry.id,
            patient=("patient", entry.patient_id) if entry.patient_id else ("record", entry.id),
            source=entry.source or "",
            true=in_one_style(as_shown(entry, answer.prediction.text), metadata.tokenizer),
            generated=in_one_style(answer.prediction.text, metadata.tokenizer),
            keywords=answer.prediction.keywords,
        )
        for entry, answer in zip(entries, reading.answers, strict=True)
    ]
    return Design(
        name=name,
        model=model,
        dataset=TrainingData.of(manifest),
        split=entries[0].split,
        language=manifest.language,
        seed=seed,
        parts=parts,
        cases=cases,
        warnings=[*model_warnings(metadata), *warnings],
        secret=new_secret(),
    )
