"""`explain`: maps of the evidence and of attention, and how much they mean."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import PositiveInt

from eyescribe.api.calls import Files, checked, listed, open_settings, optional_path, paths
from eyescribe.api.prediction import NO_DRAFT
from eyescribe.data.datasets import open_dataset, sample, scored
from eyescribe.evaluation.unseen import unseen
from eyescribe.explanation.evidence import UNEXPLAINED
from eyescribe.inference.bundle import for_scoring, read_metadata
from eyescribe.registry.references import find_bundle
from eyescribe.scoring.display import Part, Shown, TextTable, number, with_interval
from eyescribe_data.dataset import Dataset
from eyescribe_data.documents import check_destination
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.fields import parse_eye, parse_flow, parse_keywords
from eyescribe_data.findings.lexicon import load_lexicon
from eyescribe_data.images import read_image
from eyescribe_data.record import Entry, Eye, Flow, Split

if TYPE_CHECKING:
    from eyescribe.explanation.measures import Contrast, Measures


@checked
def explain(
    model: str | Path,
    images: Files | None = None,
    *,
    eye: str = "",
    keywords: str = "",
    flow: str = "",
    data: str | None = None,
    id: str | None = None,
    out: str | Path | None = None,
    split: Split = "test",
    records: PositiveInt = 200,
    mask: str | Sequence[str] | None = None,
    lexicon: str | Path | None = None,
    anyway: bool = False,
    workers: PositiveInt | None = None,
) -> Shown:
    """Show the evidence for each finding and each word's attention, or measure those maps."""
    model, record, images, out = str(model), id, paths(images), optional_path(out)
    lexicon = str(lexicon) if lexicon else None
    from eyescribe.explanation.lesions import parse_masks

    one_record = bool(images or record)
    if bool(images) == bool(data) or (record and not data):
        raise InputError("Give one record's images, or --data and --id, or --data alone.")
    if not one_record and (out or keywords or flow or eye):
        raise InputError("--out, --eye, --keywords and --flow are for one record. Add --id.")
    if one_record and mask:
        raise InputError("--mask measures a dataset's records. Give --data alone.")
    side, stored_eye, masks = parse_eye(eye), None, parse_masks(listed(mask))
    if out:
        check_destination(out, (".png", ".pdf", ".svg"))
    phrases, readings = parse_keywords(keywords), parse_flow(flow)
    contents = [read_image(path) for path in images]
    settings = open_settings()
    dataset = open_dataset(settings.datasets, data) if data else None
    if dataset and record:
        contents, entry = _stored(dataset, record)
        readings, stored_eye = readings or entry.flow, entry.eye
    bundle = find_bundle(model, settings)
    metadata = read_metadata(bundle)
    if one_record or not dataset:
        # A record's stored flow is not the user's choice, so its being unused is no news.
        used = readings if flow or metadata.flow else None
        side = side or (stored_eye if metadata.recipe.traits.decides else None)
        return _explain_record(bundle, contents, phrases, used, anyway, side, out)

    dataset, loaded = for_scoring(dataset, metadata, split), load_lexicon(lexicon)
    dataset, _, left_out = unseen(dataset, split, [metadata], settings.datasets)
    from eyescribe.evaluation.batch import open_reader
    from eyescribe.explanation.measures import measure

    entries = sample(scored(dataset, metadata.recipe, split), records, seed=0)
    measures = measure(open_reader(bundle, dataset, settings, workers), entries, loaded, masks)
    about = {"dataset": dataset.manifest.reference, "split": split}
    heading = f"{dataset.manifest.label}, {len(entries)} {split} records"
    warnings = {"warnings": [*measures.warnings, *left_out]}
    return Shown(about | asdict(measures) | warnings, heading, *_tables(measures))


def _stored(dataset: Dataset, record: str) -> tuple[list[bytes], Entry]:

    entries = {entry.id: entry for entry in dataset.entries}
    if record not in entries:
        label = dataset.manifest.label
        raise InputError(f"{label} has no record {record}. {nearest(record, entries)}")
    return dataset.shards.take("images", [entries[record].row])[0], entries[record]


def _explain_record(
    bundle: Path,
    images: list[bytes],
    keywords: list[str],
    flow: Flow | None,
    anyway: bool,
    eye: Eye | None,
    out: Path | None,
) -> Shown:
    from eyescribe.explanation import attention, figure
    from eyescribe.inference import predictor

    model = predictor.Model(bundle)
    query = model.query(images, keywords, flow, anyway, eye)
    [draft] = model.draft([query])
    prediction, recipe = draft.prediction, model.metadata.recipe
    if prediction.abstained:
        return Shown(asdict(prediction) | {"evidence": []}, NO_DRAFT)
    found = attention.evidence(model, query, draft, model.metadata.prepared(images).regions)
    has_words = model.writer or not (found or prediction.statements)
    words = attention.explain(model, query, draft) if has_words else None
    # A map is shown for each finding that is stated or to be checked, or else for the likeliest.
    notable = {
        UNEXPLAINED,
        *prediction.keywords,
        *(one.finding for one in prediction.findings if one.check),
    }
    shown = [one for one in found if one.finding in notable and not one.topic]
    if not prediction.findings:
        stated = {(one.topic, one.text) for one in prediction.statements if one.stated}
        shown += [one for one in found if (one.topic, one.finding) in stated]
    shown = shown or found[:1]

    parts: list[Part] = [prediction.text]
    if shown:
        rows = [
            [
                e.finding,
                f"{e.probability:.0%}",
                e.peak.image + 1,
                f"{e.peak.x:.0%}",
                f"{e.peak.y:.0%}",
            ]
            for e in shown
        ]
        parts.append(
            TextTable(["Evidence", "Probability", "Peak in image", "Across", "Down"], rows)
        )
    if words:
        weights = words.keyword_weights | {k.upper(): v for k, v in words.artery_weights.items()}
        rows = [[name, number(weight)] for name, weight in weights.items()]
        parts += [TextTable(["", "Mean attention"], rows)] if rows else []
    if out:
        note = recipe.name + ", trained on synthetic data" * model.metadata.synthetic
        if model.writer and prediction.keyword_source:
            note += f", from {prediction.keyword_source} keywords"
        read = model.metadata.prepared(images).pixels
        figure.draw(words, shown, images, [f"{note}:", prediction.text], read, out)
    parts.append(f"Figure: {out}" if out else "For the maps, add --out FILE.png or --json.")
    value = (asdict(words) | {"written": words.report} if words else {}) | asdict(prediction)
    value |= {"evidence": [*map(asdict, found)], "figure": out and str(out.resolve())}
    return Shown(value, *parts)


def _tables(measures: "Measures") -> list[Part]:
    def table(header: list[str], rows: "dict[str, Contrast]") -> TextTable:
        lines = []
        for name, row in rows.items():
            means = (
                with_interval(mean.value, mean.interval) for mean in (row.attended, row.control)
            )
            gain = with_interval(row.gain.value, row.gain.interval, "+")
            lines.append([name.replace("_", " "), row.count, *means, gain, number(row.gain.p)])
        return TextTable([*header, "Difference", "p"], lines)

    parts: list[Part] = []
    pointing = ["Against", "Findings", "Peak on the lesion", "Chance"]
    if measures.evidence:
        parts += ["The findings' evidence", table(pointing, measures.evidence)]
    if measures.masking:
        parts += [
            f"Fall in a word's probability when {measures.masked_share:.0%} of the patches are "
            "hidden",
            table(["", "Words", "The most attended", "Random ones"], measures.masking),
        ]
    if measures.pointing:
        parts += ["The words' attention", table(pointing, measures.pointing)]
    return parts
