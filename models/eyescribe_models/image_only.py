"""Keyword fusion without the keywords."""

from torch import nn

from eyescribe_models.captioner import Captioner
from eyescribe_models.config import ModelConfig
from eyescribe_models.fusion import Refine
from eyescribe_models.layers import xavier
from eyescribe_models.source import Rows, Source


class ImageOnly(Captioner):
    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, classes)
        self.project = nn.Linear(channels, config.width)
        self.refine = Refine(config)
        xavier(self.project, self.refine)

    def context(self, source: Source) -> Rows:
        return Rows(self.refine(self.project(source.patches)), source.present)
