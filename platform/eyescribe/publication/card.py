"""A model card: what another site must know of a model. It holds counts, and no patient's text."""

import platform
from datetime import date
from importlib.metadata import version

from eyescribe.evaluation.results import (
    Evaluation,
    accuracy_table,
    agreement,
    score_table,
    triage_summary,
)
from eyescribe.inference.bundle import BundleMetadata, TrainingData
from eyescribe.inference.warnings import model_warnings
from eyescribe.publication.grids import Grid, as_markdown, markdown_table
from eyescribe.scoring.display import TextTable
from eyescribe_data.dataset import Dataset
from eyescribe_data.privacy.sharing import MIN_PATIENTS
from eyescribe_data.record import SPLITS

SOFTWARE = ("eyescribe", "torch", "timm", "safetensors", "numpy", "pillow", "jieba")
LANGUAGES = {"en": "English", "zh": "Chinese"}


def model_card(
    metadata: BundleMetadata, data: Dataset | None, scores: Evaluation | None, on_own_data: bool
) -> str:
    """A model's card in Markdown. `data` is its training data, if that is still stored."""
    recipe = metadata.recipe
    output = "drafts of reports" if metadata.drafts else "keywords"
    flow = ", and blood-flow readings" if metadata.flow else ""
    size = recipe.encoder.image_size
    blocks = [
        f"# Model card: {as_markdown(f'{recipe.name} on {metadata.data_name}')}",
        f"It reads up to {metadata.most_images} image(s) of one eye{flow}, and gives {output} in "
        f"{LANGUAGES[metadata.language]}. Its encoder is {as_markdown(recipe.encoder.name)}, at "
        f"{size} × {size} pixels. It was exported on {date.today()}.",
        "## Training data",
        *_data(metadata, data),
        "## Findings that it knows",
        *_findings(metadata),
        *_topics(metadata),
        "## Scores",
        *(
            _scores(scores, on_own_data)
            if scores
            else ["None: its training data is not stored at this site."]
        ),
        "## Limits",
        "\n".join(f"- {as_markdown(limit)}" for limit in _limits(metadata, scores)),
        "## Software at export",
        ", ".join(
            [f"Python {platform.python_version()}", *(f"{n} {version(n)}" for n in SOFTWARE)]
        ),
    ]
    return "\n\n".join(blocks) + "\n"


def _table(table: TextTable) -> str:
    return markdown_table(Grid.of("", table))


def _data(metadata: BundleMetadata, data: Dataset | None) -> list[str]:
    def named(d: TrainingData) -> str:
        return (
            f"{as_markdown(d.reference)} ({'synthetic, ' * d.synthetic}fingerprint {d.fingerprint})"
        )

    stages = [*map(named, metadata.earlier_datasets), " and ".join(map(named, metadata.datasets))]
    lines = [f"It learned from {', and then from '.join(stages)}."]
    lines += (
        f"Its thresholds were set on {named(own.data)}, for a sensitivity of {own.sensitivity}."
        for own in metadata.calibrations
    )
    if data:
        splits = {split: [e for e in data.entries if e.split == split] for split in SPLITS}
        rows = [[name, len(own), len({e.patient for e in own})] for name, own in splits.items()]
        lines.append(_table(TextTable(["Split", "Records", "Patients"], rows)))
    return lines


def _findings(metadata: BundleMetadata) -> list[str]:
    if not (known := metadata.keywords):
        return [] if metadata.template else ["It decides no findings. It only writes text."]
    rows = sorted(zip(known.phrases, known.counts, strict=True), key=lambda row: -row[1])
    grades = metadata.labels.grades if metadata.labels else {}
    return [
        "Its silence about any other finding means nothing.",
        _table(TextTable(["Finding", "Training records"], [(n, _count(c)) for n, c in rows])),
        *(
            as_markdown(f"It grades {name} as {', '.join(bands)}.")
            for name, bands in grades.items()
        ),
    ]


def _topics(metadata: BundleMetadata) -> list[str]:
    if not metadata.template:
        return []
    topics = metadata.template.topics
    judged = [topic.name for topic in topics if topic.visible and metadata.skill.get(topic.name)]
    return [
        as_markdown(
            f"Its template has {len(topics)} topics. Validation showed that it can judge these "
            "from "
            f"the images: {'; '.join(judged) or 'none'}."
        )
    ]


def _count(records: int) -> str:
    return str(records) if records >= MIN_PATIENTS else f"under {MIN_PATIENTS}"


def _scores(result: Evaluation, on_own_data: bool) -> list[str]:
    blocks = [as_markdown(result.method())]
    if result.split == "val" and on_own_data:
        blocks.append("These records also chose its epoch and thresholds, so the scores are high.")
    if not on_own_data:
        blocks.append("These are not the records that it learned from, which are described above.")
    if result.rows:
        blocks += [as_markdown(f"Text is scored in {result.tokens}.")]
        blocks += [_table(score_table(result.rows, result.intervals))]
    elif result.keyword_rows:
        blocks += [_table(score_table(result.keyword_rows, result.keyword_intervals))]
    blocks += [_table(accuracy_table(result.findings))] if result.findings else []
    blocks += [as_markdown(triage_summary(result.triage))] if result.triage else []
    return blocks + [as_markdown(agreement(*grade)) + "." for grade in result.grades.items()]


def _limits(metadata: BundleMetadata, scores: Evaluation | None) -> list[str]:
    limits = [
        "This is a research model, and no medical device. A clinician must check every answer.",
        "Other devices, patients and habits of reporting can lower its accuracy. Score it on your "
        "own records with `eyescribe evaluate` before you use it.",
        "The file holds no record, id, report or image. It does hold the words and keywords that "
        f"{MIN_PATIENTS} or more patients had, and a model can repeat a sentence that it was "
        "trained on.",
    ]
    if metadata.recipe.traits.writes:
        limits.append("Findings are read from reports by a lexicon, which can misread a sentence.")
    return [
        *dict.fromkeys([*limits, *model_warnings(metadata), *(scores.warnings if scores else ())])
    ]
