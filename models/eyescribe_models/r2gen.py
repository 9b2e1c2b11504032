"""R2Gen (Chen et al., EMNLP 2020), and its ablation BASE+RM.

A relational memory of a few gated slots follows the text so far, and steers the decoder's layer
norms.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.base import Base
from eyescribe_models.config import ModelConfig
from eyescribe_models.layers import Attention, DecoderLayer, KeysValues, Layout, xavier
from eyescribe_models.precision import Linear

INITIAL_BIAS = 0.1


class RelationalMemory(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.slots = config.memory_slots
        self.attention = Attention(config)
        self.mlp = nn.Sequential(Linear(width, width), nn.ReLU(), Linear(width, width), nn.ReLU())
        self.word_gates = Linear(width, 2 * width)
        self.slot_gates = Linear(width, 2 * width)
        xavier(self)

    def forward(self, words: Tensor, state: Tensor | None = None) -> Tensor:
        """(row, length, width) -> the state after each word, (row, length, slot, width)."""
        rows, length, width = words.shape
        if state is None:
            state = torch.eye(self.slots, width, device=words.device).expand(rows, -1, -1)
        # What depends on the words alone is computed for all steps at once.
        keys, values = self.attention.project(words.flatten(0, 1), Layout(rows, length))
        steps = keys.split(1, dim=2), values.split(1, dim=2), self.word_gates(words).split(1, dim=1)

        layout, states = Layout(rows, self.slots), []
        for key, value, word_gates in zip(*steps, strict=True):
            flat = layout.flat(state)
            slots_and_word = self.attention.project(flat, layout).then(KeysValues(key, value))
            update = flat + self.attention(flat, layout, slots_and_word)
            update = layout.padded(update + self.mlp(update))
            admit, keep = (word_gates + self.slot_gates(state.tanh())).sigmoid().chunk(2, dim=-1)
            state = admit * update.tanh() + keep * state
            states.append(state)
        return torch.stack(states, dim=1)


class ConditionalNorm(nn.LayerNorm):
    """MCLN: the memory shifts the gain and the bias at each position."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config.width)
        self.gain_shift, self.bias_shift = _shift(config), _shift(config)

    def given(self, x: Tensor, memory: Tensor | None) -> Tensor:
        gain, bias = self.weight + self.gain_shift(memory), self.bias + self.bias_shift(memory)
        return gain * F.layer_norm(x, self.normalized_shape, eps=self.eps) + bias


def _shift(config: ModelConfig) -> nn.Module:
    first = Linear(config.memory_slots * config.width, config.width)
    second = Linear(config.width, config.width)
    for linear in (first, second):
        nn.init.constant_(linear.bias, INITIAL_BIAS)
    return nn.Sequential(first, nn.ReLU(), second)


class ConditionedLayer(DecoderLayer):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.norms = nn.ModuleList(ConditionalNorm(config) for _ in self.norms)

    def residual(
        self, norm: nn.Module, x: Tensor, block: Callable[[Tensor], Tensor], memory: Tensor | None
    ) -> Tensor:
        assert isinstance(norm, ConditionalNorm)
        return x + self.dropout(block(norm.given(x, memory)))


class R2Gen(Base):
    decoder_layer = ConditionedLayer

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels, classes)
        self.relational_memory = RelationalMemory(config)


class BaseRM(Base):
    """The relational memory joins the decoder's output just before the logits."""

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels, classes)
        self.relational_memory = RelationalMemory(config)
        self.classify = nn.Linear((1 + config.memory_slots) * config.width, classes)

    def logits(self, x: Tensor, memory: Tensor | None) -> Tensor:
        assert memory is not None
        return self.classify(torch.cat([self.decoder_norm(x), memory], dim=-1))
