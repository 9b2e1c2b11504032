"""Keyword fusion without the image."""

from torch import Tensor

from eyescribe_models.attended import Attended
from eyescribe_models.captioner import Captioner
from eyescribe_models.config import ModelConfig
from eyescribe_models.fusion import Refine
from eyescribe_models.layers import xavier
from eyescribe_models.source import Rows, Source


class KeywordsOnly(Captioner):
    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, classes)
        self.refine = Refine(config)
        xavier(self.refine)

    def context(self, source: Source) -> Rows:
        keywords = self.words.keywords(source)
        return keywords.holding(self.refine(keywords.values))

    def name_rows(self, weights: Tensor, source: Source) -> Attended:
        return Attended(keywords=weights)
