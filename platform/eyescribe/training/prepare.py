"""The work that every epoch and every trial share: vocabulary, encoder and features."""

from pathlib import Path

import timm
import torch

from eyescribe.baselines import constant_report
from eyescribe.bundle import Card, TrainingData
from eyescribe.cluster.placement import Placement
from eyescribe.features import FeatureCache, Grid
from eyescribe.recipes.schema import Encoder, Recipe
from eyescribe.scores import score
from eyescribe.training.encoding import fill_cache
from eyescribe.training.job import CachedFeatures, Job, Pixels
from eyescribe.vocabulary import Vocabulary
from eyescribe_data.dataset import Dataset
from eyescribe_data.errors import InputError, nearest
from eyescribe_data.storage import Location
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.weights import dump_weights


def prepare(recipe: Recipe, dataset: Dataset, storage: Location, placement: Placement) -> Job:
    manifest = dataset.manifest
    training, validation = dataset.reported("train"), dataset.reported("val")
    split = manifest.tokenizer.split
    tokens = [split(entry.report) for entry in training]
    vocabulary = Vocabulary.count(tokens, recipe.text.min_count)
    if not vocabulary.words:
        raise InputError(
            f"No token occurs {recipe.text.min_count} times in the training reports. "
            "Import more records, or lower text.min_count."
        )
    references = [entry.report for entry in validation]
    constant = constant_report([entry.report for entry in training], references, split)
    constant_scores = score([constant] * len(references), [[text] for text in references], split)

    # Only this process may download. Workers read the weights from storage.
    encoder, grid = _initial_encoder(recipe.encoder)
    fingerprint = encoder.fingerprint()
    weights = storage / "encoders" / f"{fingerprint}.safetensors"
    if not weights.exists():
        weights.write(dump_weights(encoder))

    inputs: CachedFeatures | Pixels = Pixels(dataset.shards, recipe.encoder.image_size)
    if recipe.encoder.frozen:
        cache = FeatureCache.of(storage, dataset, fingerprint)
        if not cache.grid():
            fill_cache(cache, dataset, recipe, weights)
            cache.complete(grid)
        inputs = CachedFeatures(cache, grid)

    return Job(
        card=Card(
            recipe=recipe,
            dataset=TrainingData.of(manifest),
            channels=grid.channels,
            language=manifest.language,
            dictionary=manifest.dictionary,
            vocabulary=vocabulary.words,
        ),
        inputs=inputs,
        encoder_weights=weights,
        training_rows=[entry.row for entry in training],
        targets=[vocabulary.encode(report, recipe.text.max_length) for report in tokens],
        validation=validation,
        constant_bleu4=constant_scores["bleu4"],
        placement=placement,
    )


def _initial_encoder(settings: Encoder) -> tuple[ImageEncoder, Grid]:
    name, size = settings.name, settings.image_size
    if not timm.is_model(name):
        hint = nearest(name.partition(".")[0], timm.list_models())
        raise InputError(f"encoder.name: timm has no model {name}. {hint}")
    if settings.weights and not Path(settings.weights).is_file():
        raise InputError(f"encoder.weights: there is no file {settings.weights}. Check the path.")
    torch.manual_seed(0)  # random weights, too, are the same each time and so can be cached
    try:
        encoder = ImageEncoder(name, size, settings.pretrained, settings.weights).eval()
        with torch.inference_mode():
            _, patches, channels = encoder(torch.zeros(1, size, size, 3, dtype=torch.uint8)).shape
    except Exception as error:  # timm, the hub and safetensors share no narrower type
        raise InputError(
            f"Cannot load the encoder {name} for {size}-pixel images: {str(error)[:300]} "
            "Without a network, name a file of its weights with --set encoder.weights=FILE."
        ) from None
    return encoder, Grid(patches=patches, channels=channels)
