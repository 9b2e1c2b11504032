"""The keyword-fusion transformer: the decoder reads patches that have attended to keywords."""

from eyescribe_models.captioner import Captioner
from eyescribe_models.config import ModelConfig
from eyescribe_models.fusion import Fusion
from eyescribe_models.source import Rows, Source


class KeywordFusion(Captioner):
    fusion: Fusion

    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, classes)
        self.fusion = Fusion(config, channels)

    def context(self, source: Source) -> Rows:
        return Rows(self.fusion(source.patches, self.words.keywords(source)), source.present)
