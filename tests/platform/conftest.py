"""Bundles that are made in this process, for what needs a model and no cluster."""

from dataclasses import replace

import pytest
import torch

from eyescribe.bundle import (
    CARD,
    ENCODER,
    GENERATOR,
    KEYWORD_PREDICTOR,
    Card,
    FlowStatistics,
    KnownKeywords,
    TrainingData,
)
from eyescribe.evaluation.reading import Reader
from eyescribe.predictor import Model
from eyescribe.recipes.loading import load_recipe
from eyescribe.tagger import Tagger
from eyescribe.vocabulary import Vocabulary
from eyescribe.writer import Writer
from eyescribe_data import DatasetStore, phantoms
from eyescribe_data.batches import in_this_process
from eyescribe_data.phantoms.reports import DICTIONARY
from eyescribe_data.storage import Location
from eyescribe_models.encoder import ImageEncoder
from eyescribe_models.weights import dump_weights

SMALL = ["model.width=16", "model.feedforward=16", "model.layers=1", "text.max_length=12"]
SMALL += ["encoder.name=test_resnet", "encoder.image_size=96", "predictor.feedforward=8"]


class Lab:
    def __init__(self, folder):
        self.folder, self.store = folder, DatasetStore(folder)
        splits = ["train"] * 12 + ["val"] * 4 + ["test"] * 16
        records = zip(phantoms.generate(len(splits), "zh"), splits, strict=True)
        self.records = [replace(record, split=split) for record, split in records]
        self.eyes = self.add("eyes", self.records)

    def add(self, name, records):
        return self.store.add(name, records, language="zh", dictionary=DICTIONARY["zh"])

    def reader(self, preset, *settings, dataset=None, says=None):
        """A model with random weights. With `says`, it gives that word for ever."""
        recipe, training = load_recipe(preset, [*SMALL, *settings]), self.eyes.reported("train")
        torch.manual_seed(0)
        encoder = ImageEncoder("test_resnet", 96)
        split = self.eyes.manifest.tokenizer.split
        card = Card(
            recipe=recipe,
            dataset=TrainingData.of(self.eyes.manifest),
            channels=encoder.backbone.num_features,
            language="zh",
            dictionary=DICTIONARY["zh"],
            vocabulary=Vocabulary.count((split(e.report) for e in training), 3).words,
            keywords=KnownKeywords.of([e.keywords for e in training], None)
            if recipe.has_keywords
            else None,
            flow=FlowStatistics.of([e.flow for e in training]) if recipe.model.flow else None,
        )
        writer = Writer(card)
        if says:
            writer.model.classify.bias.data[writer.vocabulary.ids[says]] = 100
        modules = {ENCODER: encoder, GENERATOR: writer.model}
        modules |= {KEYWORD_PREDICTOR: Tagger(card).model} if card.keywords else {}
        for name, module in modules.items():
            (self.folder / name).write_bytes(dump_weights(module))
        (self.folder / CARD).write_text(card.model_dump_json(), encoding="utf-8")
        model = Model(self.folder, "cpu")
        return Reader(model, dataset or self.eyes, Location.of(self.folder), in_this_process)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("lab"))
