import math

import pytest
import torch

from eyescribe_models import ModelConfig
from eyescribe_models.base import Base
from eyescribe_models.cmn import CMN, CrossModalMemory, best_places
from eyescribe_models.inputs import Source
from eyescribe_models.layers import Layout, positions

SMALL = {"width": 16, "heads": 2, "layers": 1, "feedforward": 16, "memory_size": 12}


def memory(top_k):
    torch.manual_seed(0)
    module = CrossModalMemory(ModelConfig(**SMALL, top_k=top_k)).eval()
    torch.nn.init.normal_(module.slots)
    return module


def test_the_slots_start_small():
    assert math.isclose(CrossModalMemory(ModelConfig()).slots.std().item(), 1 / 512, rel_tol=0.01)


def test_with_every_slot_the_memory_is_ordinary_attention():
    module, x = memory(top_k=12), torch.randn(5, 16)
    ordinary = module.attention(
        x, Layout(1, 5), module.attention.project(module.slots, Layout(1, 12))
    )
    torch.testing.assert_close(module(x, module.project()), ordinary)


def test_the_fast_look_up_equals_the_equations_in_value_and_gradient():
    module, x = memory(top_k=3), torch.randn(2, 5, 16)
    lin = module.attention
    heads = []
    for part in (slice(0, 8), slice(8, 16)):
        scores = lin.query(x)[..., part] @ lin.key(module.slots)[:, part].T / math.sqrt(8)
        third_best = scores.sort(descending=True).values[..., 2:3]
        weights = scores.masked_fill(scores < third_best, -torch.inf).softmax(-1)
        heads.append(weights @ lin.value(module.slots)[:, part])
    plain, fast = lin.output(torch.cat(heads, -1)), module(x, module.project())

    torch.testing.assert_close(fast, plain)
    gradients = [torch.autograd.grad(y.square().sum(), module.parameters()) for y in (fast, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("slots", "count"), [(2048, 32), (2047, 32), (64, 2), (16, 16)])
def test_two_rounds_find_the_same_slots_as_one(slots, count):
    scores = torch.randn(3, 20, slots, generator=torch.Generator().manual_seed(0))
    found = best_places(scores, count)
    assert torch.equal(found.sort().values, scores.topk(count).indices.sort().values)


def test_with_a_silent_memory_it_is_the_plain_transformer():
    config = ModelConfig(**SMALL, top_k=3)
    cmn, plain = CMN(config, 6, 9).eval(), Base(config, 6, 9).eval()
    plain.load_state_dict(cmn.state_dict(), strict=False)
    inputs = Source.join(list(torch.randn(2, 1, 4, 6))), torch.randint(9, (2, 5))
    assert not torch.allclose(cmn(*inputs), plain(*inputs))
    for parameter in cmn.memory.attention.output.parameters():
        torch.nn.init.zeros_(parameter)
    torch.testing.assert_close(cmn(*inputs), plain(*inputs))


def test_positions_interleave_sines_and_cosines():
    expected = [math.sin(3), math.cos(3), math.sin(3 / 100), math.cos(3 / 100)]
    torch.testing.assert_close(positions(torch.zeros(2, 4), first=2)[1], torch.tensor(expected))
