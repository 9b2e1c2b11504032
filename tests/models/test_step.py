"""Precision, accumulation and prefetch, on the CPU and on a GPU if there is one."""

import math
from dataclasses import replace

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from eyescribe_models import ModelConfig, build_model, list_models
from eyescribe_models.generator import Generator
from eyescribe_models.inputs import BOS, EOS, SEP, Cues, Source
from eyescribe_models.precision import choose_precision
from eyescribe_models.step import Batch, Stepper, TrainableModel, prefetch, update
from eyescribe_models.weights import (
    dump_moments,
    dump_scale,
    dump_weights,
    load_moments,
    load_scale,
    load_weights,
)

CHANNELS, CLASSES = 16, 11
TINY = ModelConfig(
    width=32,
    heads=4,
    layers=1,
    feedforward=48,
    memory_size=16,
    top_k=4,
    embedding_width=10,
    dropout=0,
    feature_dropout=0,
    flow_dropout=0,
)
CONFIGS = {name: replace(TINY, name=name) for name in list_models()}
CONFIGS["cmn+keywords+flow"] = replace(TINY, keywords=True, flow=True)
TEXTS = [[4, 5, 6, 7], [8, 9], [10, 4, 4, 9, 5, 6], [7]]
CUES = [Cues([4, SEP, 7, 8], [0.5, -1, 2] * 3), Cues([]), Cues([10]), Cues([9], [-2] * 9)]
_rng = torch.Generator().manual_seed(1)
RECORDS = [torch.randn(images, 5, CHANNELS, generator=_rng) for images in (1, 3, 2, 1)]
REPORTS = [[BOS, *text, EOS] for text in TEXTS]
HALVES = pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16], ids=str)


def batch_on(device):
    terms = sum(len(text) + 1 for text in TEXTS)
    return Batch([record.to(device) for record in RECORDS], REPORTS, CUES, terms)


def tiny(name, device):
    torch.manual_seed(0)
    return TrainableModel(build_model(CONFIGS[name], channels=CHANNELS, classes=CLASSES)).to(device)


def with_adam(loss, **options):
    adam = torch.optim.Adam(loss.parameters(), 5e-3, amsgrad=True, fused=True)
    return Stepper(loss, adam, **options)


def weights(loss):
    return parameters_to_vector(loss.parameters()).detach()


def gradient(name, device, **options):
    """As a step applies it. Adam would hide a wrong scale, so this steps by SGD."""
    loss = tiny(name, device)
    before = weights(loss)
    stepper = Stepper(loss, torch.optim.SGD(loss.parameters(), 1), **options)
    stepper.scaler = torch.GradScaler(device.type, 256, enabled=stepper.scaler.is_enabled())
    return stepper.step(batch_on(device)), before - weights(loss)


@pytest.mark.parametrize(
    ("capability", "chosen"),
    [
        ((), torch.float32),
        ((6, 1), torch.float32),
        ((7, 0), torch.float16),
        ((7, 5), torch.float16),
        ((8, 0), torch.bfloat16),
        ((12, 0), torch.bfloat16),
    ],
)
def test_auto_is_the_best_precision_that_the_device_is_fast_at(capability, chosen):
    assert choose_precision("auto", capability) == chosen
    assert choose_precision("float32", capability) == torch.float32


def test_a_precision_that_the_device_lacks_is_refused():
    assert choose_precision("float16", (9, 0)) == torch.float16
    with pytest.raises(ValueError, match=r"bfloat16 needs .* 8\.0 .* a GPU of 7\.5"):
        choose_precision("bfloat16", (7, 5))
    with pytest.raises(ValueError, match=r"float16 needs .* 7\.0 .* a CPU"):
        choose_precision("float16", ())


def test_on_a_cpu_float32_is_the_plain_step_to_the_bit():
    stepped, plain, batch = tiny("cmn", "cpu"), tiny("cmn", "cpu"), batch_on("cpu")
    stepper, optimizer = with_adam(stepped, clip_value=0.01), with_adam(plain).optimizer
    for _ in range(3):
        stepper.step(batch)
        update(plain(RECORDS, REPORTS, CUES) / batch.global_terms, optimizer, clip_value=0.01)
    assert torch.equal(weights(stepped), weights(plain))


@pytest.mark.parametrize("name", CONFIGS)
def test_micro_batches_add_up_to_one_pass(name, device):
    whole = gradient(name, device, clip_value=0.05)
    for size in (1, 3):
        parts = gradient(name, device, clip_value=0.05, micro_batch=size)
        torch.testing.assert_close(parts, whole, atol=2e-6, rtol=1e-5)


def test_no_pass_holds_more_than_a_micro_batch():
    loss, sizes = tiny("base", "cpu"), []
    loss.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0])))
    with_adam(loss, micro_batch=3).step(batch_on("cpu"))
    assert sizes == [3, 1]


@pytest.mark.parametrize("name", CONFIGS)
def test_a_gpu_takes_the_step_of_the_cpu(name, gpu):
    there, here = gradient(name, gpu), gradient(name, torch.device("cpu"))
    torch.testing.assert_close(there, here, atol=1e-5, rtol=1e-5, check_device=False)


@HALVES
@pytest.mark.parametrize("name", ["cmn", "r2gen"])
def test_mixed_precision_clips_the_true_gradient(name, precision, device):
    _, exact = gradient(name, device, clip_value=0.05)
    _, rounded = gradient(name, device, clip_value=0.05, precision=precision, micro_batch=3)
    assert exact.abs().max() == pytest.approx(0.05, abs=1e-6)
    assert 1e-4 < (rounded - exact).norm() / exact.norm() < 0.1


@HALVES
@pytest.mark.parametrize("name", CONFIGS)
def test_every_model_learns_in_mixed_precision(name, precision, gpu):
    loss, batch = tiny(name, gpu), batch_on(gpu)
    stepper = with_adam(loss, precision=precision, clip_value=0.1)
    for _ in range(120):
        stepper.step(batch)
    model, source = loss.model.eval(), Source.join(batch.records, CUES)
    if isinstance(model, Generator):
        assert model.write(source, width=3, max_length=9) == TEXTS
    else:
        assert [{*row.gt(0).nonzero()[:, 0].tolist()} for row in model(source)] == [
            *map(set, REPORTS)
        ]


@HALVES
def test_the_memory_answers_in_float32_under_mixed_precision(precision, device):
    memory, x = tiny("cmn", device).model.memory, torch.randn(6, TINY.width, device=device)
    with torch.autocast(device.type, precision):
        mixed = memory.recall()(x)
    assert torch.equal(mixed, memory.recall()(x))


def test_float16_skips_a_step_that_overflows_and_lowers_its_scale(device):
    loss, batch = tiny("base", device), batch_on(device)
    stepper, before = with_adam(loss, precision=torch.float16, clip_value=0.1), weights(loss)
    scale = stepper.scaler.get_scale()
    assert stepper.step(batch._replace(global_terms=1e-6)).isfinite()
    assert torch.equal(weights(loss), before)
    assert stepper.scaler.get_scale() == scale / 2


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_a_nan_loss_reaches_the_caller(precision, device):
    batch = batch_on(device)
    batch.records[0] = batch.records[0] * math.nan
    stepper = with_adam(tiny("cmn", device), precision=precision, micro_batch=2)
    assert stepper.step(batch).isnan()


def test_float16_continues_exactly_from_stored_state(device):
    original, restored = (with_adam(tiny("base", device), precision=torch.float16) for _ in "ab")
    # So large a loss that a new scaler overflows on it, and must come down first.
    batch = batch_on(device)._replace(global_terms=1)
    for _ in range(8):
        original.step(batch)
    assert original.scaler.get_scale() < restored.scaler.get_scale()
    stored = weights(original.loss)
    load_weights(restored.loss, dump_weights(original.loss))
    load_moments(restored.optimizer, dump_moments(original.optimizer))
    load_scale(restored.scaler, dump_scale(original.scaler))
    for stepper in (original, restored):
        stepper.step(batch)
    assert not torch.equal(weights(original.loss), stored)
    assert torch.equal(weights(restored.loss), weights(original.loss))
    assert restored.scaler.state_dict() == original.scaler.state_dict()


def test_a_run_may_resume_with_or_without_a_loss_scale():
    scaled, plain = torch.GradScaler("cpu", 8), torch.GradScaler("cpu", enabled=False)
    load_scale(plain, dump_scale(scaled))
    load_scale(scaled, dump_scale(plain))
    assert (scaled.get_scale(), plain.get_scale()) == (8, 1)


def test_prefetch_keeps_every_batch_and_its_order(device):
    batches = [Batch(RECORDS[n:], REPORTS[n:], CUES[n:], n) for n in range(len(RECORDS))]
    fetched = list(prefetch(iter(batches), device))
    assert [batch[1:] for batch in fetched] == [batch[1:] for batch in batches]
    for got, given in zip(fetched, batches, strict=True):
        torch.testing.assert_close(got.records, [record.to(device) for record in given.records])
    assert list(prefetch([], device)) == []


@pytest.mark.parametrize("products", [0, 20], ids=["copies lag", "kernels lag"])
def test_kernels_read_a_prefetched_batch_neither_early_nor_late(products, gpu):
    numbers, matrix, seen = range(1, 13), torch.ones(4096, 4096, device=gpu), []
    batches = (Batch([torch.full((1, 2**24), n)], [], [], 0) for n in numbers)
    for batch in prefetch(batches, gpu):
        for _ in range(products):
            matrix @ matrix
        seen.append(torch.stack(batch.records[0].aminmax()))
    assert torch.stack(seen).tolist() == [[n, n] for n in numbers]
