"""R2Gen (Chen et al., EMNLP 2020): the relational memory steers the decoder's layer norms."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.base import Base
from eyescribe_models.config import ModelConfig
from eyescribe_models.layers import DecoderLayer
from eyescribe_models.relational_memory import RelationalMemory

INITIAL_BIAS = 0.1


class ConditionalNorm(nn.LayerNorm):
    """MCLN: the memory shifts the gain and the bias at each position."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config.width)
        self.gain_shift, self.bias_shift = _shift(config), _shift(config)

    def given(self, x: Tensor, memory: Tensor | None) -> Tensor:
        gain, bias = self.weight + self.gain_shift(memory), self.bias + self.bias_shift(memory)
        return gain * F.layer_norm(x, self.normalized_shape, eps=self.eps) + bias


def _shift(config: ModelConfig) -> nn.Module:
    first = nn.Linear(config.memory_slots * config.width, config.width)
    second = nn.Linear(config.width, config.width)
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
