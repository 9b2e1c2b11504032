import pytest
import torch

from eyescribe_models import ModelConfig, build_model
from eyescribe_models.r2gen import ConditionalNorm, RelationalMemory

SMALL = ModelConfig(width=8, heads=2, memory_slots=3)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("base", 14_454_009),
        ("base-rm", 18_249_465),
        ("r2gen", 35_973_369),
        ("base-mem", 18_652_409),
        ("cmn", 16_553_209),
    ],
)
def test_the_published_sizes_have_the_published_parameter_counts(name, count):
    with torch.device("meta"):
        model = build_model(ModelConfig(name=name), channels=2048, classes=761)
    assert sum(parameter.numel() for parameter in model.parameters()) == count


def test_the_relational_memory_equals_its_equations():
    torch.manual_seed(0)
    memory, words = RelationalMemory(SMALL).eval(), torch.randn(4, 8)
    lin, state, expected = memory.attention, torch.eye(3, 8), []
    for word in words:
        rows = torch.vstack([state, word])
        queries, keys, values = lin.query(state), lin.key(rows), lin.value(rows)
        heads = [
            (queries[:, head] @ keys[:, head].T / 2).softmax(-1) @ values[:, head]
            for head in (slice(0, 4), slice(4, 8))
        ]
        z = state + lin.output(torch.cat(heads, -1))
        z = z + memory.mlp(z)
        gates = memory.word_gates(word) + memory.slot_gates(state.tanh())
        state = gates[:, :8].sigmoid() * z.tanh() + gates[:, 8:].sigmoid() * state
        expected.append(state)
    torch.testing.assert_close(memory(words[None])[0], torch.stack(expected))


def test_the_memory_shifts_a_norms_gain_and_bias():
    torch.manual_seed(0)
    norm, x, memory = ConditionalNorm(SMALL), torch.randn(5, 8), torch.randn(5, 24)
    standard = (x - x.mean(-1, keepdim=True)) / x.std(-1, keepdim=True, correction=0)
    expected = (1 + norm.gain_shift(memory)) * standard + norm.bias_shift(memory)
    torch.testing.assert_close(norm.given(x, memory), expected, atol=1e-4, rtol=1e-4)
