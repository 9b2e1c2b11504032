"""The work that every epoch and every trial share: vocabulary, encoder and features."""

import logging
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import torch

from eyescribe.cluster.connect import connect, has_cluster, is_connected
from eyescribe.cluster.placement import Placement, place
from eyescribe.cluster.pool import on_actors
from eyescribe.data.datasets import (
    covers,
    label_scheme,
    learned,
    min_patients,
    one_sided,
    scored,
    unlearned,
    with_whole_reports,
)
from eyescribe.data.encoding import SegmentEncoder, grid_of, initial_encoder, new_encoder
from eyescribe.data.features import (
    SEGMENT_IMAGES,
    CachedFeatures,
    FeatureCache,
    Grid,
    Pixels,
    Wanted,
)
from eyescribe.data.folds import split_digest
from eyescribe.data.templates import template_for, usual_fillings
from eyescribe.evaluation.controls import constant_bleu4, constant_score
from eyescribe.inference.bundle import BundleMetadata, FlowStatistics, TrainingData
from eyescribe.inference.labellers import new_labeller
from eyescribe.inference.predictor import EYE_WORDS, Model, Vocabulary, Writer
from eyescribe.recipes.schema import Recipe, Scaling
from eyescribe.scoring.keywords import KnownKeywords
from eyescribe.settings import Settings, keep_pages
from eyescribe.training.plan import Example, TrainingPlan, WarmStart
from eyescribe_data.batches import FEW_IMAGES, batched, in_this_process, usable_cpus
from eyescribe_data.cohorts import cohorts_of
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError
from eyescribe_data.findings.labels import LabelScheme
from eyescribe_data.images import decode
from eyescribe_data.privacy.sharing import common
from eyescribe_data.record import KIND_COLUMN, ULTRASOUND, Entry
from eyescribe_data.shards import RowReader
from eyescribe_data.statements.labels import pooled_findings, with_labels
from eyescribe_data.statements.template import Template
from eyescribe_data.storage import Location
from eyescribe_data.store import DatasetNotes
from eyescribe_data.text import read_word_vectors
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.inputs import FIRST_WORD
from eyescribe_models.weights import dump_weights, word_width

FEW_SEGMENTS = 8
"""The features of this many, about 1,000 images, are computed in this process."""
FEW_RECORDS = 100
"""On fewer in validation, F1 moves in steps of luck, so the log loss chooses a head's epoch."""
GREY = 2
"""A grey image's colours differ by less than this on average."""
MAX_THREADS = 8
RESTARTS = 2

log = logging.getLogger(__name__)


def prepare(
    recipe: Recipe,
    dataset: Dataset,
    settings: Settings,
    placement: Placement,
    init: Path | None = None,
) -> TrainingPlan:
    """The plan for training a recipe on a dataset. `init` is a bundle to continue from."""
    asked, recipe = recipe.text.max_length, with_whole_reports(recipe, dataset)
    if recipe.text.max_length != asked:
        log.info(f"text.max_length is raised to {recipe.text.max_length}, to fit every report")
    earlier = Model(init, "cpu") if init else None
    encoder = new_encoder(recipe.encoder).eval() if earlier else initial_encoder(recipe.encoder)
    if earlier:
        encoder.load_state_dict(earlier.encoder.state_dict())
    grid = grid_of(encoder, recipe.encoder.image_size)
    metadata = metadata_for(recipe, dataset, grid.channels, earlier)
    if recipe.traits.decodes:
        log.info(f"Epochs are chosen by validation {metadata.objective.label}")
    if template := metadata.template:
        statements, topics = len(template.statements), len(template.topics)
        log.info(f"Its template has {statements} statements in {topics} topics")
    if asked_of := metadata.sensitivities:
        log.info(
            f"These findings get a low threshold, so that few are missed: {', '.join(asked_of)}"
        )
    word_vectors = _word_vectors(metadata)  # a bad file is refused before the slow features
    inputs, weights = _stored_inputs(encoder, grid, recipe, dataset, settings, placement)

    parts = {part.manifest.reference: rows for part, rows in dataset.parts}
    cohorts = cohorts_of(dataset) if recipe.has_keywords else {}
    blank = TrainingPlan(metadata, inputs, weights, placement, cohorts=cohorts, parts=parts)
    if not recipe.traits.decodes:
        return _keyword_plan(blank, dataset, earlier)
    keyword_plan = _keyword_plan(blank, dataset, earlier) if metadata.keywords else None
    return _report_plan(
        replace(blank, word_vectors=word_vectors, first=keyword_plan), dataset, earlier
    )


def metadata_for(
    recipe: Recipe, dataset: Dataset, channels: int, earlier: Model | None
) -> BundleMetadata:
    """All that is known of a model before it trains: its words, labels and template."""
    first, *others = (TrainingData.of(part.manifest) for part, _ in dataset.parts)
    manifest, traits = dataset.manifest, recipe.traits
    words, keywords, flow, least = [], None, None, min_patients(dataset, recipe)
    labelled: list[list[str]] = []
    labels = label_scheme(dataset, recipe) if recipe.has_scheme else None
    covered = bool(labels and (not traits.writes or covers(labels, dataset)))
    has_labels = covered or not traits.decides or (labels and covers(labels, dataset, True))
    if recipe.has_keywords and has_labels:
        labelled = [entry.keywords for entry in _with_common_keywords(dataset, recipe)]
        keywords = KnownKeywords.of(labelled, dataset.lexicon)
    training = scored(dataset, recipe, "train")
    template = _template(dataset, recipe, labels, keywords) if labels else None
    if traits.decodes:
        split = replace(manifest.tokenizer, keep=recipe.text.keep).split
        texts = [
            (entry.patient, split(text))
            for entry in training
            for text in (entry.report, *(entry.keywords if keywords else ()))
        ]
        counted = Vocabulary.count((tokens for _, tokens in texts), recipe.text.min_count)
        if not (words := sorted(common(texts, least).intersection(counted.words))):
            raise InputError(
                f"No token occurs {recipe.text.min_count} times, and for {least} patients, in the "
                "training reports. Import more, or lower text.min_count or train.min_patients."
            )
        if traits.decides:  # it must be able to hear all that it can be told
            told = [*(keywords.phrases if keywords else ()), *EYE_WORDS[manifest.language].values()]
            words = sorted({*words, *(word for phrase in told for word in split(phrase))})
    if traits.reads_flow and any(entry.flow for entry in training):
        flow = FlowStatistics.of([entry.flow for entry in training])
        if earlier and earlier.metadata.flow:  # its weights were learned on its own scale
            flow = flow.under(earlier.metadata.flow)
    counts = [len(dataset.pictures[entry.row]) for entry in learned(dataset, recipe, "train")]
    return BundleMetadata(
        recipe=recipe,
        dataset=first,
        other_datasets=tuple(others),
        earlier_datasets=earlier.metadata.lineage if earlier else (),
        channels=channels,
        language=manifest.language,
        dictionary=manifest.dictionary,
        vocabulary=words,
        keywords=keywords,
        labels=labels,
        template=template,
        pools=pooled_findings(template) if template and recipe.composes else [],
        examples=usual_fillings(template, training, least) if template else {},
        one_label=traits.decides and not traits.writes and {*map(len, labelled)} == {1},
        by_findings=covered and traits.writes and recipe.findings.choose_by != "bleu4",
        flow=flow,
        most_images=max(earlier.metadata.most_images if earlier else 1, *counts),
        fewest_images=min(counts),
        by_slice=traits.decides and median(counts) > FEW_IMAGES,
        kinds=(kinds := _kinds(learned(dataset, recipe, "train"))),
        crops=ULTRASOUND in kinds or any(_was_built(part) for part, _ in dataset.parts),
        min_patients=least,
        split_by_record=manifest.split_by_record and not dataset.assigned,
        fold=split_digest(dataset),
    )


def _kinds(entries: list[Entry]) -> tuple[str, ...]:
    """Empty unless every record says what kind its images are."""
    counts = Counter(str(entry.values.get(KIND_COLUMN, "")) for entry in entries)
    return () if "" in counts else tuple(kind for kind, _ in counts.most_common())


def _was_built(dataset: Dataset) -> bool:
    """Whether its images are crops from `dataset build`, or from an earlier release's archive."""
    notes, last = DatasetNotes.read(dataset.home), dataset.entries[-1]
    if not notes.key or notes.from_tables or KIND_COLUMN in last.values:
        return False
    image = decode(dataset.shards.take("images", [last.row])[0][0])
    is_grey = np.ptp(np.asarray(image), axis=2).mean() < GREY
    return bool(notes.reviews or (image.width == image.height and is_grey))


def _template(
    dataset: Dataset, recipe: Recipe, scheme: LabelScheme, known: KnownKeywords | None
) -> Template | None:
    """The recipe's template, with a statement for each label that it has none for."""
    if not (template := template_for(dataset, recipe, scheme)):
        return None
    if known:
        template = with_labels(
            template, scheme, dict(zip(known.phrases, known.counts, strict=True))
        )
    if not template.topics:
        raise InputError(
            f"No clause of {dataset.manifest.label} is in the training reports of "
            f"{recipe.train.min_patients} patients, so there is nothing to draft with. Import "
            "more, or write a template and name it with --set findings.template=FILE."
        )
    return template.settled()


def _with_common_keywords(dataset: Dataset, recipe: Recipe) -> list[Entry]:
    """The labelled training records, without the keywords that only a few patients have.

    A record that has no other is left out, or it would be learned as a healthy eye.
    """
    entries, least = dataset.labelled("train"), min_patients(dataset, recipe)
    if confounded := one_sided(dataset):
        entries = [
            e._replace(keywords=[k for k in e.keywords if k not in confounded]) for e in entries
        ]
    # What a lexicon or a spec names comes from no patient.
    if dataset.lexicon:
        return entries
    rare = unlearned(dataset, recipe)
    if dataset.scheme and dataset.scheme.lexicon:
        return [
            entry
            for entry in entries
            if entry.report
            or entry.grades
            or not rare.issuperset(dataset.stored[entry.row].keywords)
        ]
    rare -= (
        {name for s in dataset.scheme.declared for name in s.levels} if dataset.scheme else set()
    )
    kept = [
        entry._replace(keywords=own)
        for entry in entries
        if (own := [k for k in entry.keywords if k not in rare]) or not entry.keywords
    ]
    if rare and not any(entry.keywords for entry in kept):
        raise InputError(
            f"No keyword of {dataset.manifest.label} has {least} patients. Import more, "
            "or lower train.min_patients with --set."
        )
    return kept


def _word_vectors(metadata: BundleMetadata) -> dict[int, np.ndarray]:
    if not (metadata.recipe.text.vectors and metadata.vocabulary):
        return {}
    with torch.device("meta"):
        writer = Writer(metadata)
    ids = writer.vocabulary.ids
    vectors = read_word_vectors(Path(metadata.recipe.text.vectors), ids, word_width(writer.model))
    log.info(
        f"Found vectors for {len(vectors)} of {len(ids)} words ({len(vectors) / len(ids):.0%})"
    )
    return {ids[word]: vector for word, vector in vectors.items()}


def _keyword_plan(plan: TrainingPlan, dataset: Dataset, earlier: Model | None) -> TrainingPlan:
    recipe = plan.recipe.for_keywords()
    validation = dataset.labelled("val")
    own: dict[str, object] = {"recipe": recipe, "vocabulary": []}
    if recipe.composes:
        own["by_loss"] = recipe.findings.choose_by is None
    elif recipe.traits.decides:
        own |= {"by_findings": False, "by_loss": len(validation) < FEW_RECORDS}
    else:
        own |= {"by_findings": False, "flow": None}
    metadata = plan.metadata.model_copy(update=own)
    labeller = new_labeller(metadata)

    earlier_weights = None
    if earlier and earlier.labeller:
        new, old = (
            {name: n for n, name in enumerate(t.names)} for t in (labeller, earlier.labeller)
        )
        rows = _shared(new, old, "keywords")
        earlier_weights = WarmStart(
            dump_weights(earlier.labeller.model), rows, len(rows) / len(new)
        )
    return replace(
        plan,
        metadata=metadata,
        training=[
            Example(
                entry.row, labeller.target(entry, plan.cohorts.get(entry.row)), 1, flow=entry.flow
            )
            for entry in _with_common_keywords(dataset, plan.recipe)
        ],
        validation=validation,
        constant=constant_score(dataset, metadata),
        constant_bleu4=constant_bleu4(dataset, metadata.tokenizer.split)
        if recipe.composes
        else None,
        earlier_weights=earlier_weights,
    )


def _report_plan(plan: TrainingPlan, dataset: Dataset, earlier: Model | None) -> TrainingPlan:
    vocabulary, split = Vocabulary(plan.metadata.vocabulary), plan.metadata.tokenizer.split
    training, validation = dataset.reported("train"), dataset.reported("val")

    earlier_weights = None
    if earlier and earlier.writer:
        rows = _shared(vocabulary.ids, earlier.writer.vocabulary.ids, "words")
        share, reserved = len(rows) / len(vocabulary.words), {n: n for n in range(FIRST_WORD)}
        earlier_weights = WarmStart(dump_weights(earlier.writer.model), reserved | rows, share)

    examples = []
    for entry in training:
        tokens, most = split(entry.report), plan.recipe.text.max_length
        target, told = vocabulary.encode(tokens, most), entry.keywords
        if dataset.scheme:
            told = dataset.scheme.told(entry) if plan.metadata.keywords else []
        cues = told, entry.flow, len(tokens) > most, entry.eye
        examples.append(Example(entry.row, target, len(target) - 1, *cues))
    return replace(
        plan,
        training=examples,
        validation=validation,
        constant=constant_score(dataset, plan.metadata),
        constant_bleu4=constant_bleu4(dataset, plan.metadata.tokenizer.split),
        earlier_weights=earlier_weights,
    )


def _shared(new: dict[str, int], old: dict[str, int], kind: str) -> dict[int, int]:
    rows = {number: old[name] for name, number in new.items() if name in old}
    log.info(f"The earlier model knows {len(rows)} of the {len(new)} {kind}")
    return rows


def _stored_inputs(
    encoder: ImageEncoder,
    grid: Grid,
    recipe: Recipe,
    dataset: Dataset,
    settings: Settings,
    placement: Placement,
) -> tuple[CachedFeatures | Pixels, Location]:
    """What workers read, and where they find the encoder: only this process may download."""
    fingerprint = encoder.fingerprint()
    weights = settings.storage / "encoders" / f"{fingerprint}.safetensors"
    if not weights.exists():
        weights.write(dump_weights(encoder))
    if not recipe.encoder.frozen:
        return Pixels(RowReader(dataset.shards, "images"), recipe.encoder), weights
    threads, gpu = min(usable_cpus(), MAX_THREADS), placement.gpus > 0
    cache = FeatureCache.of(settings.storage, fingerprint)
    work = SegmentEncoder(encoder, recipe.encoder, dataset.shards, cache, grid, threads, gpu)
    return fill_cache(work, dataset, recipe, settings), weights


def fill_cache(
    work: SegmentEncoder, dataset: Dataset, recipe: Recipe, settings: Settings
) -> CachedFeatures:
    """Computes the features that it lacks. Those of an interrupted command are kept."""
    with ExitStack() as stack:
        for _ in range(RESTARTS + 1):
            if not (cached := work.cache.view(dataset)).missing:
                return cached
            task = f"Computing {recipe.encoder.name} features of {len(cached.missing)} images"
            segments = [[segment] for segment in batched(cached.missing, SEGMENT_IMAGES)]
            # A cluster's GPUs are Ray's to give out, and this process may be on a node without any.
            is_little = len(segments) <= FEW_SEGMENTS and not (work.gpu and is_connected())
            # Starting Ray gains nothing where this process can keep every CPU busy.
            is_alone = not (work.gpu or has_cluster(settings)) and work.threads == usable_cpus()
            if is_little or is_alone:
                keep_pages()
                list(in_this_process(work, segments, task))
            else:
                stack.enter_context(connect(settings))
                _on_cluster(work, segments, task, recipe.scaling)
    if (cached := work.cache.view(dataset)).missing:
        raise InputError(
            f"Workers were lost {RESTARTS + 1} times as they computed features. They may be short "
            "of memory. The same command goes on with the images that are left."
        )
    return cached


def _on_cluster(
    work: SegmentEncoder, segments: list[list[list[Wanted]]], task: str, scaling: Scaling
) -> None:
    from ray.exceptions import ObjectLostError, RayActorError

    pool = place(scaling.model_copy(update={"workers": 1}), len(segments))
    each = replace(work, threads=pool.threads, gpu=pool.gpus > 0)
    resources = {"num_cpus": pool.cpus, "num_gpus": pool.gpus}
    try:
        list(on_actors(each, segments, task, pool.concurrent, **resources))
    except (RayActorError, ObjectLostError):
        log.warning("A worker was lost. Going on with the images that are left.")
