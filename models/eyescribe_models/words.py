"""The one embedding that keywords and reports share."""

from torch import Tensor, nn

from eyescribe_models.config import ModelConfig
from eyescribe_models.source import Rows, Source
from eyescribe_models.tokens import PAD

# About that of GloVe's values, so that words with and without a vector start alike.
INITIAL_DEVIATION = 0.4


class Words(nn.Module):
    def __init__(self, config: ModelConfig, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(classes, config.embedding_width)
        self.project = nn.Linear(config.embedding_width, config.width)
        nn.init.normal_(self.embedding.weight, std=INITIAL_DEVIATION)
        nn.init.xavier_uniform_(self.project.weight)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.project(self.embedding(tokens))

    def keywords(self, source: Source) -> Rows:
        return Rows(self(source.keywords), source.keywords != PAD)
