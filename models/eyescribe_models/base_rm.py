"""BASE+RM: the relational memory joins the decoder's output just before the logits."""

import torch
from torch import Tensor, nn

from eyescribe_models.base import Base
from eyescribe_models.config import ModelConfig
from eyescribe_models.relational_memory import RelationalMemory


class BaseRM(Base):
    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels, classes)
        self.relational_memory = RelationalMemory(config)
        self.classify = nn.Linear((1 + config.memory_slots) * config.width, classes)

    def logits(self, x: Tensor, memory: Tensor | None) -> Tensor:
        assert memory is not None
        return self.classify(torch.cat([self.decoder_norm(x), memory], dim=-1))
