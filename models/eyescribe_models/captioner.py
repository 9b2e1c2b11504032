"""The post-norm decoder of the keyword-fusion model and its three ablations."""

from abc import abstractmethod
from collections.abc import Callable

from torch import Tensor, nn

from eyescribe_models.config import ModelConfig
from eyescribe_models.layers import DecoderLayer, xavier
from eyescribe_models.source import Rows, Source
from eyescribe_models.transformer import Inputs, Transformer
from eyescribe_models.words import Words


class PostNormLayer(DecoderLayer):
    def residual(
        self, norm: nn.Module, x: Tensor, block: Callable[[Tensor], Tensor], memory: Tensor | None
    ) -> Tensor:
        return norm(x + self.dropout(block(x)))


class Captioner(Transformer):
    def __init__(self, config: ModelConfig, classes: int) -> None:
        super().__init__(config)
        self.words = Words(config, classes)
        self.decoder = nn.ModuleList(PostNormLayer(config) for _ in range(config.layers))
        self.classify = nn.Linear(config.width, classes)
        xavier(self.decoder, self.classify)

    @abstractmethod
    def context(self, source: Source) -> Rows:
        """What the decoder attends to: all that the four models differ in."""

    def read(self, source: Source, inputs: Inputs) -> Rows:
        return self.with_flow(self.context(source), source)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.words(tokens)

    def logits(self, x: Tensor, memory: Tensor | None) -> Tensor:
        return self.classify(x)
