from dataclasses import replace

import numpy as np
import pytest

from eyescribe.inference.bundle import ImageProfile
from eyescribe.inference.predictor import Model
from eyescribe.registry.source import ModelSource
from eyescribe.serving.drafting import draft
from eyescribe.serving.messages import DraftRequest
from eyescribe.serving.replica import answer_all
from eyescribe_data.fields import parse_flow
from harness import to_pixels


@pytest.fixture(scope="module")
def models(lab, tmp_path_factory):
    recipes = {"fusion": ["keyword-fusion-cpu", "model.flow=true"], "lstm": ["lstm-cpu"]}
    return {
        name: Model(lab.bundle(tmp_path_factory.mktemp(name), *recipe), "cpu")
        for name, recipe in recipes.items()
    }


@pytest.fixture(scope="module")
def plain(lab):
    return DraftRequest(ModelSource("eyes", "7", ""), to_pixels(lab.records[0].images, 96))


def test_each_request_of_a_mixed_batch_gets_what_it_would_get_alone(lab, models, plain):
    many = to_pixels([record.images[0] for record in lab.records], 96)
    requests = [
        plain,
        replace(plain, keywords=["视网膜脱离"], explain=True),
        replace(plain, threshold=0, keywords_only=True),
        replace(plain, pixels=many, flow=lab.records[0].blood_flow),
    ]
    batch = [(model, each) for each in requests for model in models.values()]
    left_out = {"predicted_keywords", "explanation"}  # their last digits may differ
    for (model, each), (reply, size) in zip(batch, answer_all(batch), strict=True):
        [alone] = draft(model, [each])
        assert reply.model_dump(exclude=left_out) == alone.model_dump(exclude=left_out)
        assert (size, reply.report is None) == (4, each.keywords_only)


def test_a_request_that_fails_in_the_model_fails_alone(models, plain):
    requests = [plain, replace(plain, pixels=np.zeros((1, 96, 96, 2), np.uint8)), plain]
    first, failure, last = answer_all([(models["fusion"], each) for each in requests])
    assert isinstance(failure, RuntimeError)
    assert first.report == last.report == draft(models["fusion"], [plain])[0]


def test_the_threshold_cuts_a_list_of_falling_probabilities(models, plain):
    model = models["fusion"]
    every, usual, none = draft(model, [replace(plain, threshold=t) for t in (0, None, 1)])
    chances = [each.probability for each in every.predicted_keywords]
    assert (len(chances), chances) == (len(model.metadata.keywords.phrases), sorted(chances)[::-1])
    assert [reply.threshold for reply in (every, usual, none)] == [0, 0.5, 1]
    assert none.keywords == none.predicted_keywords == []


def test_an_explanation_places_each_word_in_the_report(models, plain):
    [reply] = draft(models["fusion"], [replace(plain, explain=True)])
    tokens, words = models["fusion"].metadata.tokenizer.split, reply.explanation.words
    assert words
    for word in words:
        assert tokens(reply.report[word.start :][: len(word.word)]) == [word.word]


@pytest.mark.parametrize(
    ("name", "keywords", "flow", "expected"),
    [
        ("fusion", ["zebra"], "", {"unknown_keywords": ("zebra",), "no_flow": ()}),
        ("fusion", [], "30,9,.7,10,3,.7,10,,", {"missing_flow": ("pca_edv", "pca_ri")}),
        ("fusion", [], "30,9,.7,1e308,3,.7,10,3,.7", {"impossible_flow": ("CRA",)}),
        ("fusion", [], "30,9,.7,10,3,.7,10,3,.7", {}),
        (
            "lstm",
            ["a"],
            "1,,,,,,,,",
            {"unused_keywords": (), "unused_flow": (), "no_attention": ()},
        ),
    ],
)
def test_what_a_request_lacks_is_said(models, plain, name, keywords, flow, expected):
    asked = replace(plain, keywords=keywords, flow=parse_flow(flow), explain=True)
    [reply] = draft(models[name], [asked])
    assert {caveat.code: caveat.items for caveat in reply.caveats} == expected | {"unchecked": ()}
    assert len(reply.warnings) == len(expected) + 1


def test_one_stray_training_image_does_not_make_its_kind_familiar():
    chance = np.random.default_rng(0)
    scans, photograph = chance.normal(1, 0.2, (400, 64)), np.arange(64.0)[None] % 2
    profile = ImageProfile.of(np.vstack([scans[:255], photograph]))
    assert profile.out_of_distribution(np.vstack([scans[255:260], photograph, np.zeros(64)])) == [
        6,
        7,
    ]
    assert len(profile.out_of_distribution(scans[255:])) <= 2
