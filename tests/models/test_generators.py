"""What every registered model must do."""

from itertools import product

import pytest
import torch

from eyescribe_models import ModelConfig, build_model, list_models
from eyescribe_models.decoding import beam_search
from eyescribe_models.generator import Source
from eyescribe_models.step import ReportLoss, update
from eyescribe_models.tokens import BOS, EOS, FIRST_WORD, UNK
from eyescribe_models.weights import dump_moments, dump_weights, load_moments, load_weights

CHANNELS, CLASSES = 12, 11
TINY = {"width": 32, "heads": 4, "layers": 2, "feedforward": 48, "memory_size": 16, "top_k": 4}
TEXTS = [[4, 5, 6, 7], [8, 9], [10, 4, 4, 9, 5, 6], [7]]
REPORTS = [torch.tensor([BOS, *text, EOS]) for text in TEXTS]

pytestmark = pytest.mark.parametrize("name", list_models())


def tiny(name, classes=CLASSES, seed=0):
    torch.manual_seed(seed)
    return build_model(ModelConfig(name=name, **TINY), channels=CHANNELS, classes=classes).eval()


def records():
    rng = torch.Generator().manual_seed(1)
    return [torch.randn(images, 5, CHANNELS, generator=rng) for images in (1, 3, 2, 1)]


def fit(model, steps, optimizer=None):
    optimizer = optimizer or torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(steps):
        update(ReportLoss(model)(records(), REPORTS), optimizer, clip_value=None)
    return model


def write(model, batch, width=3, **options):
    return beam_search(model, Source.join(batch), width=width, max_length=9, **options)


@pytest.mark.parametrize("width", [1, 3])
def test_it_overfits_one_batch(name, width):
    assert write(fit(tiny(name), 80), records(), width) == TEXTS


def test_every_parameter_gets_a_gradient(name):
    model = tiny(name).train()
    ReportLoss(model)(records(), REPORTS).backward()
    # A key's bias shifts all of a query's scores alike, so its gradient may be exactly zero.
    dead = [
        key
        for key, parameter in model.named_parameters()
        if parameter.grad is None or not (parameter.grad.any() or key.endswith("key.bias"))
    ]
    assert dead == []


def test_a_later_token_never_changes_an_earlier_prediction(name):
    model, source = tiny(name), Source.join(records()[:1])
    first = model(source, torch.tensor([[BOS, 4, 5, 6, 7]]))
    second = model(source, torch.tensor([[BOS, 4, 5, 9, 8]]))
    torch.testing.assert_close(first[:, :3], second[:, :3])
    assert not torch.allclose(first[:, 3], second[:, 3])


@pytest.mark.parametrize("steps", [0, 8, 20])
def test_cached_decoding_equals_uncached(name, steps):
    model = fit(tiny(name), steps)
    assert write(model, records()) == write(model, records(), cached=False)


@pytest.mark.parametrize("steps", [0, 8, 20])
def test_a_report_does_not_depend_on_its_batch(name, steps):
    model = fit(tiny(name), steps)
    assert write(model, records()) == [write(model, [record])[0] for record in records()]


def test_padding_adds_nothing_to_the_loss(name):
    loss = ReportLoss(tiny(name))
    alone = sum(loss([record], [report]) for record, report in zip(records(), REPORTS, strict=True))
    torch.testing.assert_close(loss(records(), REPORTS), alone)


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_beam_equals_exhaustive_search(name, seed):
    words, limit = [UNK, FIRST_WORD, FIRST_WORD + 1], 4
    model, source = tiny(name, FIRST_WORD + 2, seed), Source.join(records()[:1])
    for parameter in model.parameters():  # sharp, or the empty report always wins
        parameter.data *= 3

    def log_probability(text):
        tokens = torch.tensor([BOS, *text, EOS][: limit + 1])
        log_probs = model(source, tokens[None, :-1])[0].log_softmax(-1)
        return log_probs.gather(1, tokens[1:, None]).sum().item()

    texts = [list(text) for n in range(limit + 1) for text in product(words, repeat=n)]
    assert beam_search(model, source, width=200, max_length=limit) == [
        max(texts, key=log_probability)
    ]


def test_training_continues_exactly_from_stored_state(name):
    original, restored = tiny(name), tiny(name, seed=1)
    optimizers = [
        torch.optim.Adam(m.parameters(), 5e-3, amsgrad=True) for m in (original, restored)
    ]
    fit(original, 3, optimizers[0])
    load_weights(restored, dump_weights(original))
    load_moments(optimizers[1], dump_moments(optimizers[0]))
    assert dump_weights(fit(original, 2, optimizers[0])) == dump_weights(
        fit(restored, 2, optimizers[1])
    )
