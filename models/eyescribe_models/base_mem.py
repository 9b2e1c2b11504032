"""BASE+MEM: CMN without the sharing. Patches and words each have a memory of their own."""

from eyescribe_models.base import Base
from eyescribe_models.cmn import CrossModalMemory
from eyescribe_models.config import ModelConfig
from eyescribe_models.transformer import Inputs


class BaseMem(Base):
    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels, classes)
        self.patch_memory = CrossModalMemory(config)
        self.word_memory = CrossModalMemory(config)

    def inputs(self) -> Inputs:
        return Inputs(patches=self.patch_memory.recall(), words=self.word_memory.recall())
