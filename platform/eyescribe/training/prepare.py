"""The work that every epoch and every trial share: vocabulary, encoder and features."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from eyescribe.bundle import Card, FlowStatistics, KnownKeywords, TrainingData
from eyescribe.cluster.sizing import Placement
from eyescribe.evaluation.controls import best_constant
from eyescribe.predictor import Model
from eyescribe.recipes.schema import Recipe
from eyescribe.scoring.keywords import score_keywords, shares
from eyescribe.scoring.overlap import score
from eyescribe.training.encoding import grid_of, initial_encoder, stored_inputs
from eyescribe.training.job import Example, Inheritance, Job
from eyescribe.vocabulary import Vocabulary
from eyescribe.writer import Writer
from eyescribe_data.errors import InputError
from eyescribe_data.storage import Location
from eyescribe_data.store import Dataset
from eyescribe_data.text import read_word_vectors
from eyescribe_models.inputs import FIRST_WORD
from eyescribe_models.weights import dump_weights, word_width

log = logging.getLogger(__name__)


def prepare(
    recipe: Recipe,
    dataset: Dataset,
    storage: Location,
    placement: Placement,
    init: Path | None = None,
) -> Job:
    """`init` is a bundle to continue from."""
    earlier = Model(init, "cpu") if init else None
    encoder = earlier.encoder if earlier else initial_encoder(recipe.encoder)
    grid = grid_of(encoder, recipe.encoder.image_size)
    card = _card(recipe, dataset, grid.channels, earlier)
    word_vectors = _word_vectors(card)  # a bad file is refused before the slow features
    inputs, weights = stored_inputs(encoder, grid, recipe, dataset, storage)

    blank = Job(card, inputs, weights, placement)
    keyword_job = _keyword_job(blank, dataset, earlier) if card.keywords else None
    if keyword_job and not recipe.traits.writes:
        return keyword_job
    return _report_job(
        replace(blank, word_vectors=word_vectors, first=keyword_job), dataset, earlier
    )


def _card(recipe: Recipe, dataset: Dataset, channels: int, earlier: Model | None) -> Card:
    manifest, traits = dataset.manifest, recipe.traits
    words, keywords, flow = [], None, None
    if recipe.has_keywords:
        labelled = [entry.keywords for entry in dataset.labelled("train")]
        keywords = KnownKeywords.of(labelled, dataset.lexicon)
    if traits.writes:
        training = dataset.reported("train")
        texts = [entry.report for entry in training]
        texts += [phrase for entry in training for phrase in entry.keywords] if keywords else []
        split = replace(manifest.tokenizer, keep=recipe.text.keep).split
        if not (words := Vocabulary.count(map(split, texts), recipe.text.min_count).words):
            raise InputError(
                f"No token occurs {recipe.text.min_count} times in the training reports. "
                "Import more records, or lower text.min_count."
            )
        if traits.reads_flow:
            flow = FlowStatistics.of([entry.flow for entry in training])
            if earlier and earlier.card.flow:  # its weights were learned on its own scale
                flow = flow.under(earlier.card.flow)
    return Card(
        recipe=recipe,
        dataset=TrainingData.of(manifest),
        earlier_datasets=(*earlier.card.earlier_datasets, earlier.card.dataset) if earlier else (),
        channels=channels,
        language=manifest.language,
        dictionary=manifest.dictionary,
        vocabulary=words,
        keywords=keywords,
        flow=flow,
    )


def _word_vectors(card: Card) -> dict[int, np.ndarray]:
    if not (card.recipe.text.vectors and card.vocabulary):
        return {}
    with torch.device("meta"):
        writer = Writer(card)
    ids = writer.vocabulary.ids
    vectors = read_word_vectors(Path(card.recipe.text.vectors), ids, word_width(writer.model))
    log.info(
        f"Found vectors for {len(vectors)} of {len(ids)} words ({len(vectors) / len(ids):.0%})"
    )
    return {ids[word]: vector for word, vector in vectors.items()}


def _keyword_job(job: Job, dataset: Dataset, earlier: Model | None) -> Job:
    known, recipe = job.card.keywords, job.recipe.for_keywords()
    assert known
    numbers = {phrase: n for n, phrase in enumerate(known.phrases)}
    validation = dataset.labelled("val")
    true, thresholds = [entry.keywords for entry in validation], recipe.keywords.thresholds
    constant = score_keywords(shares(len(true), known), true, known, thresholds)

    inheritance = None
    if earlier and earlier.tagger:
        old = {phrase: n for n, phrase in enumerate(earlier.tagger.known.phrases)}
        rows = _shared(numbers, old, "keywords")
        inheritance = Inheritance(
            dump_weights(earlier.tagger.model), rows, len(rows) / len(numbers)
        )
    return replace(
        job,
        card=job.card.model_copy(update={"recipe": recipe, "vocabulary": [], "flow": None}),
        training=[
            Example(entry.row, [numbers[phrase] for phrase in entry.keywords], terms=1)
            for entry in dataset.labelled("train")
        ],
        validation=validation,
        constant=max(scores["micro_f1"] for scores in constant.values()),
        inheritance=inheritance,
    )


def _report_job(job: Job, dataset: Dataset, earlier: Model | None) -> Job:
    vocabulary, split = Vocabulary(job.card.vocabulary), job.card.tokenizer.split
    training, validation = dataset.reported("train"), dataset.reported("val")
    references = [entry.report for entry in validation]
    constant = best_constant(dataset, split)
    constant_scores = score([constant] * len(references), [[text] for text in references], split)

    inheritance = None
    if earlier and earlier.writer:
        rows = _shared(vocabulary.ids, earlier.writer.vocabulary.ids, "words")
        share, reserved = len(rows) / len(vocabulary.words), {n: n for n in range(FIRST_WORD)}
        inheritance = Inheritance(dump_weights(earlier.writer.model), reserved | rows, share)

    examples = []
    for entry in training:
        target = vocabulary.encode(split(entry.report), job.recipe.text.max_length)
        examples.append(Example(entry.row, target, len(target) - 1, entry.keywords, entry.flow))
    return replace(
        job,
        training=examples,
        validation=validation,
        constant=constant_scores["bleu4"],
        inheritance=inheritance,
    )


def _shared(new: dict[str, int], old: dict[str, int], kind: str) -> dict[int, int]:
    rows = {number: old[name] for name, number in new.items() if name in old}
    log.info(f"The earlier model knows {len(rows)} of the {len(new)} {kind}")
    return rows
