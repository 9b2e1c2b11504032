from itertools import permutations

import pytest
import torch

from eyescribe_models import ModelConfig, build_model
from eyescribe_models.inputs import BOS, EOS, SEP, Cues, Source
from eyescribe_models.layers import Standardise
from eyescribe_models.step import TrainableModel, update
from eyescribe_models.weights import dump_weights, load_weights, warm_start

SMALL = {"width": 16, "heads": 2, "layers": 1, "feedforward": 24, "memory_size": 8, "top_k": 2}
_rng = torch.Generator().manual_seed(1)
RECORDS = [torch.randn(images, 4, 6, generator=_rng) for images in (1, 2, 1)]


def small(name, seed=0, **switches):
    torch.manual_seed(seed)
    return build_model(ModelConfig(name=name, **SMALL, **switches), channels=6, classes=10).eval()


def fit(model, targets, steps):
    optimizer = torch.optim.Adam(model.parameters(), 2e-2)
    for _ in range(steps):
        update(TrainableModel(model)(RECORDS, targets), optimizer, clip_value=None)
    return model


@pytest.mark.parametrize(
    "name", ["keyword-fusion", "keywords-only", "concat", "cmn", "r2gen", "findings-first"]
)
def test_the_order_of_keywords_changes_nothing(name):
    orders = [Cues([*a, SEP, *b, SEP, *c]) for a, b, c in permutations([[4, 5], [6], [7, 8, 9]])]
    source = Source.join(RECORDS[:1] * len(orders), orders)
    logits = small(name, keywords=True)(source, torch.tensor([[BOS, 4, 7]] * len(orders)))
    torch.testing.assert_close(logits, logits[:1].expand_as(logits))


predictors = pytest.mark.parametrize(
    "name", ["keyword-predictor", "keyword-spotter", "findings-head"]
)


@predictors
def test_a_predictor_learns_several_keywords_a_record_and_keeps_them(name):
    keywords = [[0, 3], [9], [0, 4, 5]]
    trained, loaded = fit(small(name), keywords, 60), small(name, 1)
    load_weights(loaded, dump_weights(trained))
    logits = loaded(Source.join(RECORDS))
    assert [row.gt(0).nonzero()[:, 0].tolist() for row in logits] == keywords
    torch.testing.assert_close(logits, torch.cat([loaded(Source.join([r])) for r in RECORDS]))


@predictors
def test_a_predictor_keeps_its_keywords_when_others_are_added(name):
    earlier, source = small(name), Source.join(RECORDS)
    if earlier.standardise:
        earlier.standardise.fit(RECORDS)
    heir = build_model(ModelConfig(name=name, **SMALL), channels=6, classes=12).eval()
    warm_start(heir, earlier.state_dict(), {n + 2: n for n in range(10)})
    torch.testing.assert_close(heir(source)[:, 2:], earlier(source))


def test_standardised_channels_are_alike_and_a_constant_one_stays_small():
    scale, standardise = torch.tensor([3, 4, 3, 4, 3, 0]), Standardise(6)
    records = [(record * scale + 50).half() for record in RECORDS]
    standardise.fit(records)
    patches = standardise(torch.cat(records).flatten(0, 1).float())
    assert patches.mean(0).tolist() == pytest.approx([0] * 6, abs=1e-4)
    assert patches.std(0, correction=0).tolist() == pytest.approx([1] * 5 + [0], abs=0.02)


@predictors
def test_every_parameter_of_a_predictor_gets_a_gradient(name):
    model = small(name).train()
    model.loss(Source.join(RECORDS), [[0], [], [1, 2]]).backward()
    assert all(parameter.grad.any() for parameter in model.parameters())


def test_the_predictor_starts_at_the_training_shares():
    model = small("keyword-predictor")
    model.expect([0.25] * 9 + [1])
    assert model.classify.bias.sigmoid().tolist() == pytest.approx([0.25] * 9 + [1], abs=1e-3)


def test_the_lstm_returns_its_surer_direction_in_reading_order():
    texts = [[4, 5, 6], [7, 8], [9, 4]]
    model, source = fit(small("lstm"), [[BOS, *t, EOS] for t in texts], 60), Source.join(RECORDS)
    assert model.backwards.write(source, width=1, max_length=5) == [text[::-1] for text in texts]
    model.classify.reset_parameters()
    assert model.search(source, 1, 5).texts != texts == model.write(source, width=1, max_length=5)


def test_show_and_tell_pays_for_patches_that_it_does_not_cover():
    model, source = small("show-and-tell"), Source.join(RECORDS[:1])
    torch.nn.init.zeros_(model.attention.score.weight)  # each of 2 steps gives 4 patches 1/4
    plain = -model(source, torch.tensor([[BOS, 4]]))[0].log_softmax(-1)[[0, 1], [4, EOS]].sum()
    torch.testing.assert_close(model.loss(source, [[BOS, 4, EOS]]), plain + 2 * (1 - 2 / 4) ** 2)


def test_coatt_forgets_a_sentences_words_at_its_full_stop():
    model, source = small("coatt"), Source.join(RECORDS[:1] * 2)
    tokens = torch.tensor([[BOS, 4, 9, 6], [BOS, 5, 9, 6]])
    assert not torch.allclose(*model(source, tokens)[:, -1])
    model.full_stops = [9]
    torch.testing.assert_close(*model(source, tokens)[:, -1])


def test_coatt_tells_its_sentences_apart_though_its_topic_is_saturated():
    model, stop = small("coatt"), 5
    model.full_stops = [stop]
    model.topic.bias.data.fill_(100)
    model.topic.requires_grad_(False)
    report = [4, stop, 6, stop, 7, stop]
    fit(model, [[BOS, *report, EOS]] * 3, 80)
    assert model.write(Source.join(RECORDS), width=1, max_length=12) == [report] * 3


def test_a_coatt_of_format_1_loads_with_its_new_path_shut():
    model, earlier = small("coatt"), small("coatt", 1).state_dict()
    del earlier["reminder.weight"]
    model.load_state_dict(earlier)
    assert not model.reminder.weight.any()
