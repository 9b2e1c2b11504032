"""Bundles that are made in this process, for what needs a model and no cluster."""

from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import pytest
import torch

from eyescribe.evaluation.batch import Reader
from eyescribe.inference.bundle import (
    ENCODER,
    GENERATOR,
    KEYWORD_PREDICTOR,
    METADATA,
    BundleMetadata,
    FlowStatistics,
    TrainingData,
)
from eyescribe.inference.labellers import KeywordLabeller
from eyescribe.inference.predictor import Model, Vocabulary, Writer
from eyescribe.recipes.loading import load_recipe
from eyescribe.registry.models import Registry
from eyescribe.scoring.keywords import KnownKeywords
from eyescribe.settings import Settings
from eyescribe.tracking.experiment import Experiment
from eyescribe.tracking.layout import OUTCOME_TAG, Outcome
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

    def add(self, name, records, **options):
        return self.store.add(name, records, language="zh", dictionary=DICTIONARY["zh"], **options)

    def reader(self, preset, *settings, dataset=None, says=None):
        model = Model(self.bundle(self.folder, preset, *settings, says=says), "cpu")
        return Reader(model, dataset or self.eyes, Location.of(self.folder), in_this_process)

    def bundle(self, folder, preset, *settings, says=None, data=None):
        """A model with random weights. With `says`, it gives that word, or keyword, for ever."""
        recipe, training = load_recipe(preset, [*SMALL, *settings]), self.eyes.reported("train")
        torch.manual_seed(0)
        encoder = ImageEncoder("test_resnet", 96)
        split = self.eyes.manifest.tokenizer.split
        metadata = BundleMetadata(
            recipe=recipe,
            dataset=TrainingData.of((data or self.eyes).manifest),
            channels=encoder.backbone.num_features,
            language="zh",
            dictionary=DICTIONARY["zh"],
            vocabulary=Vocabulary.count((split(e.report) for e in training), 3).words,
            keywords=KnownKeywords.of([e.keywords for e in training], None)
            if recipe.has_keywords
            else None,
            flow=FlowStatistics.of([e.flow for e in training]) if recipe.model.flow else None,
        )
        modules = {ENCODER: encoder}
        if recipe.traits.writes:
            writer = Writer(metadata)
            modules[GENERATOR], classes = writer.model, writer.vocabulary.ids
        if metadata.keywords:
            known, modules[KEYWORD_PREDICTOR] = metadata.keywords, KeywordLabeller(metadata).model
            modules[KEYWORD_PREDICTOR].expect([count / known.records for count in known.counts])
        if not recipe.traits.writes:
            classes = {phrase: n for n, phrase in enumerate(metadata.keywords.phrases)}
        if says:
            modules[metadata.files[1]].classify.bias.data[classes[says]] = 100
        folder.mkdir(exist_ok=True)
        for name, module in modules.items():
            (folder / name).write_bytes(dump_weights(module))
        (folder / METADATA).write_text(metadata.model_dump_json(), encoding="utf-8")
        return folder


class Shelf:
    """A real MLflow store, with runs of the lab's models."""

    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        self.settings = Settings(folder, Location.of(lab.folder), f"sqlite:///{folder}/mlflow.db")
        self.registry, self.experiment = (
            Registry(self.settings),
            Experiment(self.settings, lab.eyes),
        )
        self.client = self.registry.client

    def run(self, *recipe, says="玻璃体", outcome=Outcome.COMPLETED, data=None):
        folder = Path(mkdtemp(dir=self.folder))
        bundle = self.lab.bundle(folder, *recipe or ["cmn-cpu"], says=says, data=data)
        experiment = Experiment(self.settings, data) if data else self.experiment
        run_id = experiment.new_run("run", {}, {OUTCOME_TAG: outcome} if outcome else {})
        self.client.log_artifacts(run_id, str(bundle), "model")
        if outcome:
            self.client.set_terminated(run_id, outcome.status)
        return run_id

    def register(self, name, *recipe, **options):
        """Its bundle. The first of a name is made its champion, as format 1 did."""
        run_id = self.run(*recipe, **options)
        self.registry.register(name, run_id, [])
        if "champion" not in self.registry.aliases_of(name):
            self.client.set_registered_model_alias(name, "champion", "1")
        return self.registry.bundle_of(run_id)


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("lab"))


@pytest.fixture(scope="module")
def shelf(lab, tmp_path_factory):
    return Shelf(lab, tmp_path_factory.mktemp("shelf"))
