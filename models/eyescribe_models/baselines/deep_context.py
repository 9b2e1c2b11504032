"""DeepContext (Huang et al., 2021): an encoder LSTM reads the image and then the keywords."""

import torch
from torch import Tensor, nn

from eyescribe_models.baselines.recurrent import Summarising
from eyescribe_models.config import ModelConfig
from eyescribe_models.inputs import Source


class DeepContext(Summarising):
    parts = 2

    def build(self, config: ModelConfig) -> None:
        super().build(config)
        self.reader = nn.LSTM(config.width, config.width, batch_first=True)

    def summarise(self, source: Source) -> list[Tensor]:
        image, keywords = self.patches(source).mean(), self.words.keywords(source)
        states, _ = self.reader(torch.cat([image[:, None], keywords.values], dim=1))
        last = states.take_along_dim(keywords.mask.sum(dim=1)[:, None, None], dim=1)[:, 0]
        return [image, (last + image) / 2]
