"""What every registered generator must do, also with keywords and flow switched on."""

import copy
import math
from dataclasses import replace
from functools import cache
from itertools import product

import pytest
import torch

from eyescribe_models import ModelConfig, build_model, list_models
from eyescribe_models.attribution import probabilities
from eyescribe_models.base import Base
from eyescribe_models.benchmark import waits_a_step
from eyescribe_models.decoding import most_agreed
from eyescribe_models.generator import padded
from eyescribe_models.inputs import BOS, EOS, FIRST_WORD, PAD, SEP, UNK, Cues, Source
from eyescribe_models.layers import GROWTH
from eyescribe_models.precision import bfloat16_products
from eyescribe_models.registry import traits_of
from eyescribe_models.step import TrainableModel, update
from eyescribe_models.weights import (
    dump_moments,
    dump_weights,
    load_moments,
    load_weights,
    warm_start,
)

CHANNELS, CLASSES, FULL_STOP = 12, 11, 5
TINY = ModelConfig(
    width=32, heads=4, layers=2, feedforward=48, memory_size=16, top_k=4, embedding_width=10
)
CONFIGS = {name: replace(TINY, name=name) for name in list_models()}
CONFIGS |= {
    "cmn+keywords+flow": replace(TINY, name="cmn", keywords=True, flow=True),
    "r2gen+keywords+flow": replace(TINY, name="r2gen", keywords=True, flow=True),
    "cmn, standardised": replace(TINY, name="cmn", standardise=True),
    "keyword-fusion+flow": replace(TINY, name="keyword-fusion", flow=True),
}
GENERATORS = [name for name, config in CONFIGS.items() if traits_of(config).decodes]

TEXTS = [[4, FULL_STOP, 6, 7], [8, 9], [10, 4, 4, 9, FULL_STOP, 6], [7]]
REPORTS = [[BOS, *text, EOS] for text in TEXTS]
CUES = [
    Cues([4, 6, SEP, 7, SEP, 8, 9], [0.5, -1, 2] * 3),
    Cues([]),
    Cues([UNK, SEP, 10], [1, math.nan, -1] * 3),
    Cues([9], [-2] * 9),
]
_rng = torch.Generator().manual_seed(1)
RECORDS = [torch.randn(images, 5, CHANNELS, generator=_rng) for images in (1, 3, 2, 1)]
SOURCE = Source.join(RECORDS, CUES)
ALONE = [Source.join([record], [cues]) for record, cues in zip(RECORDS, CUES, strict=True)]
STAGES = (0, 8, 20, 80)

pytestmark = pytest.mark.parametrize("name", GENERATORS)


def tiny(name, classes=CLASSES, seed=0):
    torch.manual_seed(seed)
    model = build_model(CONFIGS[name], channels=CHANNELS, classes=classes).eval()
    model.full_stops = [FULL_STOP]
    return model


def fit(model, steps, optimizer):
    for _ in range(steps):
        update(TrainableModel(model)(RECORDS, REPORTS, CUES), optimizer, clip_value=None)
    return model


@cache
def stages(name):
    """One model from new to overfitted. Half-trained ones give beams that part and end apart."""
    model = tiny(name)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3, fused=True)
    steps = [after - before for before, after in zip((0, *STAGES), STAGES, strict=False)]
    return [copy.deepcopy(fit(model, count, optimizer)) for count in steps]


def write(model, source=SOURCE, width=3, **options):
    return model.write(source, width=width, max_length=9, **options)


def test_it_overfits_one_batch(name):
    assert write(stages(name)[-1], width=1) == write(stages(name)[-1], width=3) == TEXTS


def test_every_parameter_gets_a_gradient(name):
    model = tiny(name).train()
    model.loss(SOURCE, REPORTS).backward()
    # A key's bias shifts all of a query's scores alike, so its gradient may be exactly zero.
    dead = [
        key
        for key, parameter in model.named_parameters()
        if parameter.grad is None or not (parameter.grad.any() or key.endswith("key.bias"))
    ]
    assert dead == []


def test_a_later_token_never_changes_an_earlier_prediction(name):
    first = tiny(name)(ALONE[0], torch.tensor([[BOS, 4, 5, 6, 7]]))
    second = tiny(name)(ALONE[0], torch.tensor([[BOS, 4, 5, 9, 8]]))
    torch.testing.assert_close(first[:, :3], second[:, :3])
    assert not torch.allclose(first[:, 3], second[:, 3])


def test_cached_decoding_equals_uncached(name):
    for model in stages(name)[:-1]:
        cached, uncached = (model.search(SOURCE, 3, 9, cached) for cached in (True, False))
        assert cached.texts == uncached.texts
        assert cached.scores == pytest.approx(uncached.scores, rel=1e-4)
    assert write(model) == write(model, cached=False)


def test_a_search_in_bfloat16_writes_the_same_and_a_cpu_without_it_is_exact(name, monkeypatch):
    def search(cpu_has_it):
        monkeypatch.setattr("eyescribe_models.precision.cpu_has_bfloat16", lambda: cpu_has_it)
        with bfloat16_products(True):
            return model.search(SOURCE, 3, 9, True)

    model = stages(name)[-1]
    halved, plain = search(True), search(False)
    assert halved.texts == TEXTS
    assert halved.scores == pytest.approx(plain.scores, rel=0.05)
    assert plain.scores == model.search(SOURCE, 3, 9, True).scores
    if isinstance(model, Base):
        assert halved.scores != plain.scores


def consensus(model, source=SOURCE):
    return [most_agreed(texts, 1.25) for texts in model.draw(source, samples=6, max_length=9)]


def test_a_consensus_is_learned_and_does_not_depend_on_its_batch(name):
    assert consensus(stages(name)[-1]) == TEXTS
    half_trained = stages(name)[1]
    assert consensus(half_trained) == [consensus(half_trained, source)[0] for source in ALONE]


def test_a_cache_holds_through_a_long_report(name):
    model = copy.deepcopy(stages(name)[0]).requires_grad_(False)
    model.classify.bias[EOS] = -1e4
    cached, uncached = (model.search(SOURCE, 3, GROWTH + 2, cached) for cached in (True, False))
    assert [len(text) for text in cached.texts] == [GROWTH + 2] * len(SOURCE)
    assert cached.scores == pytest.approx(uncached.scores, rel=1e-5)


def test_a_gpu_writes_what_the_cpu_writes(name, gpu):
    source = Source.join([record.to(gpu) for record in RECORDS], CUES)
    for model in stages(name):
        there, here = copy.deepcopy(model).to(gpu).search(source, 3, 9), model.search(SOURCE, 3, 9)
        assert there.texts == here.texts
        assert there.scores == pytest.approx(here.scores, abs=1e-4)


def test_a_gpu_explains_as_the_cpu_does(name, gpu):
    @torch.inference_mode()
    def explain(device):
        model = copy.deepcopy(stages(name)[1]).to(device)
        source = Source.join([RECORDS[2].to(device)], CUES[2:3])
        tokens, hidden = padded(REPORTS[2:3], source), torch.eye(10, device=device).bool()
        return *model.attended(source, tokens), probabilities(model, source, tokens, hidden)

    torch.testing.assert_close(explain(gpu), explain("cpu"), atol=1e-3, rtol=0, check_device=False)


def test_a_report_does_not_depend_on_its_batch(name):
    for model in stages(name)[:-1]:
        assert write(model) == [write(model, source)[0] for source in ALONE]


def test_padding_adds_nothing_to_the_loss(name):
    model = stages(name)[1]
    alone = [model.loss(source, [report]) for source, report in zip(ALONE, REPORTS, strict=True)]
    torch.testing.assert_close(model.loss(SOURCE, REPORTS), sum(alone))


def test_it_reads_exactly_what_the_registry_says(name):
    model, tokens, traits = tiny(name), torch.tensor([[BOS, 4]]), traits_of(CONFIGS[name])

    def moves(record=RECORDS[0], **change):
        source = Source.join([record], [CUES[0]._replace(**change)])
        logits = model(source, tokens)
        assert logits.isfinite().all()
        return not torch.equal(logits, model(ALONE[0], tokens))

    assert moves(keywords=[]) == moves(keywords=[UNK]) == traits.reads_keywords
    assert moves(flow=Cues().flow) == moves(flow=[0] * 9) == traits.reads_flow
    assert moves(RECORDS[3]) == (name != "keywords-only")


def test_a_wide_beam_equals_exhaustive_search(name):
    words, limit = [FIRST_WORD, FIRST_WORD + 1, FIRST_WORD + 2], 4
    texts = [list(text) for n in range(limit + 1) for text in product(words, repeat=n)]
    source = Source.join(RECORDS[:1], [Cues([FIRST_WORD], CUES[0].flow)])
    tokens = padded([[BOS, *text, EOS][: limit + 1] for text in texts], source)
    winners = []
    for seed in range(3):
        model = tiny(name, FIRST_WORD + 3, seed).requires_grad_(False)
        model.classify.weight *= 6  # sharp and slow to end, or the empty report always wins
        model.classify.bias[EOS] -= 5 * seed
        logits = model(source.take(torch.zeros(len(texts), dtype=int)), tokens[:, :-1])
        log_probs = logits.log_softmax(-1).gather(2, tokens[:, 1:, None])[..., 0]
        best = (log_probs * (tokens[:, 1:] != PAD)).sum(1).max(0)
        found = model.search(source, width=200, max_length=limit)
        assert found.texts == [texts[best.indices]]
        assert found.scores == pytest.approx([best.values.item()], abs=1e-4)
        winners += found.texts
    assert any(winners)


def test_saving_and_loading_keep_the_text(name):
    loaded = tiny(name, seed=1)
    assert write(loaded) != TEXTS
    load_weights(loaded, dump_weights(stages(name)[-1]))
    assert write(loaded) == TEXTS


def test_shared_words_survive_a_change_of_vocabulary(name):
    """Two words come before the old ones, so that every word's id grows by two."""

    def moved(ids):
        return [n + 2 * (n >= FIRST_WORD) for n in ids]

    heir = tiny(name, CLASSES + 2, seed=1)
    heir.full_stops = moved([FULL_STOP])
    old = range(CLASSES)
    warm_start(heir, stages(name)[-1].state_dict(), dict(zip(moved(old), old, strict=True)))
    source = Source.join(RECORDS, [cues._replace(keywords=moved(cues.keywords)) for cues in CUES])
    assert write(heir, source) == [moved(text) for text in TEXTS]


def test_training_continues_exactly_from_stored_state(name):
    original, restored = tiny(name), tiny(name, seed=1)
    optimizers = [
        torch.optim.Adam(m.parameters(), 5e-3, amsgrad=True, fused=True)
        for m in (original, restored)
    ]
    fit(original, 2, optimizers[0])
    load_weights(restored, dump_weights(original))
    load_moments(optimizers[1], dump_moments(optimizers[0]))
    assert dump_weights(fit(original, 1, optimizers[0])) == dump_weights(
        fit(restored, 1, optimizers[1])
    )


ATTENDS_TO = dict.fromkeys(["lstm", "context-gpt", "deep-context"], "")
ATTENDS_TO |= dict.fromkeys(["keywords-only", "semantic-att"], "k")
ATTENDS_TO |= dict.fromkeys(
    ["keyword-fusion", "concat", "coatt", "h-coatt", "findings-first"], "pk"
)


def test_attention_covers_the_source_and_looks_only_back(name):
    model, source = stages(name)[1], ALONE[2]
    tokens = padded(REPORTS[2:3], source)
    attended = model.attended(source, tokens)
    sizes = {"p": 10, "k": 3, "a": 3}
    expected = "pka" if "+" in name else ATTENDS_TO.get(name, "p")
    shapes = [None if part is None else tuple(part.shape) for part in attended]
    assert shapes == [(8, sizes[kind]) if kind in expected else None for kind in "pka"]

    patches, keywords, arteries = (0 if part is None else part.sum(dim=1) for part in attended)
    side_by_side = name in ("concat", "findings-first")
    totals = [patches + keywords] if side_by_side else [patches, keywords]
    for total in (total + arteries for total in totals if torch.is_tensor(total)):
        assert total.tolist() == pytest.approx([1] * 8, abs=1e-5)
    for whole, begun in zip(attended, model.attended(source, tokens[:, :3]), strict=True):
        assert whole is None or whole[:3].allclose(begun, atol=1e-5)


def test_a_hidden_patch_has_no_effect(name):
    model, source = stages(name)[1], ALONE[2]
    tokens, hidden = padded(REPORTS[2:3], source), torch.arange(10)[None] % 4 == 1
    masks = torch.cat([hidden, torch.zeros_like(hidden)])
    changed = replace(source, patches=source.patches + 5 * hidden[..., None])
    before, after = (probabilities(model, one, tokens, masks) for one in (source, changed))
    assert before[0].allclose(after[0], atol=1e-5)
    assert before[1].allclose(after[1], atol=1e-5) == (name == "keywords-only")


def test_a_decoding_step_waits_once_for_a_gpu(name):
    model = tiny(name).requires_grad_(False)
    for module in model.modules():  # it must not end early
        if isinstance(module, torch.nn.Linear) and module.out_features == CLASSES:
            module.bias[EOS] = -1e4
    assert waits_a_step(lambda n: model.search(SOURCE, 3, n)) == 1
    assert waits_a_step(lambda n: model.draw(SOURCE, samples=3, max_length=n)) == 1


def test_the_work_that_a_gpu_does_in_place_of_waiting_changes_no_text(name, monkeypatch):
    model = tiny(name)
    found = model.search(SOURCE, 3, 12)
    monkeypatch.setattr("eyescribe_models.layers.HOST", set())
    assert model.search(SOURCE, 3, 12) == found
