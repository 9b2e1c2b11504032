from collections import Counter

import pytest

from eyescribe.data.datasets import for_training
from eyescribe.inference.bundle import BundleMetadata, TrainingData, for_model
from eyescribe.inference.warnings import model_warnings
from eyescribe.recipes.loading import load_recipe
from eyescribe_data import DatasetStore, InputError, Record


@pytest.fixture
def add(tmp_path):
    def add(name="eyes", reports=("Drusen.", "No drusen."), keywords=(), count=8):
        records = [
            Record(
                id=str(n),
                images=[str(n).encode()],
                report=reports[n % len(reports)],
                keywords=[keywords[n % 2]] if keywords else [],
                split="train" if n < count / 2 else "val",
            )
            for n in range(count)
        ]
        return DatasetStore(tmp_path).add(name, records, language="en")

    return add


def keywords(dataset, *settings):
    seen = for_training(dataset, load_recipe("keyword-fusion-cpu", settings))
    return [entry.keywords for entry in seen.entries[:2]], seen.lexicon is not None


def test_keywords_are_derived_where_there_are_none_or_a_lexicon_is_named(add):
    derived = [["drusen"], ["no finding"]], True
    assert keywords(add()) == derived
    assert keywords(add(keywords="ab")) == ([["a"], ["b"]], False)
    assert keywords(add(keywords="ab"), "keywords.lexicon=fundus") == derived


@pytest.mark.parametrize(
    ("content", "recipe", "settings", "message"),
    [
        ({"reports": ["Clear."]}, "mia-cpu", [], "the one keyword 'no finding'"),
        ({"reports": [None], "keywords": "ab"}, "mia-cpu", [], "no records with a report"),
        ({}, "cmn-cpu", ["model.flow=true"], "No training record of eyes@1 has blood flow"),
    ],
)
def test_data_that_a_recipe_cannot_learn_from_is_refused(add, content, recipe, settings, message):
    with pytest.raises(InputError, match=message):
        for_training(add(**content), load_recipe(recipe, settings))


def test_a_random_split_has_its_shares_and_follows_the_model_to_its_own_data(add):
    recipe, dataset = load_recipe("image-only", ["split.random=true"]), add(count=1000)
    trained = for_training(dataset, recipe).entries
    shares = {"train": 800, "val": 100, "test": 100}
    assert Counter(entry.split for entry in trained) == pytest.approx(shares, abs=30)

    data = TrainingData.of(dataset.manifest)
    metadata = BundleMetadata(
        recipe=recipe, dataset=data, channels=1, language="en", dictionary=[], vocabulary=[]
    )
    assert for_model(add("renamed", count=1000), metadata).entries == trained
    assert for_model(add(count=1100), metadata).entries[:1000] == trained
    assert {entry.split for entry in for_model(add("other", count=99), metadata).entries} == {
        "train",
        "val",
    }
    assert "may share patients" in model_warnings(metadata)[0]
