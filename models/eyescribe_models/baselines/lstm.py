"""The bidirectional LSTM captioner (Wang et al., 2016), as two decoders with one embedding.

One bidirectional layer over the report would show each position its next word.
"""

from collections.abc import Sequence

from torch import Tensor

from eyescribe_models.baselines.recurrent import Summarising
from eyescribe_models.config import ModelConfig
from eyescribe_models.inputs import BOS, EOS, Source


class OneWayLSTM(Summarising):
    def summarise(self, source: Source) -> list[Tensor]:
        return [self.patches(source).mean()]


class TwoWayLSTM(OneWayLSTM):
    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels, classes)
        self.backwards = OneWayLSTM(config, channels, classes)
        self.backwards.words = self.words

    def loss(self, source: Source, targets: Sequence[Sequence[int]]) -> Tensor:
        return super().loss(source, targets) + self.backwards.loss(source, [*map(_mirror, targets)])

    def write(
        self, source: Source, *, width: int, max_length: int, cached: bool = True
    ) -> list[list[int]]:
        """Write in both directions, and keep the report with the higher mean log-probability."""
        candidates = []
        for model, order in ((self, 1), (self.backwards, -1)):
            found = model.search(source, width, max_length, cached)
            candidates.append(
                [
                    (score / min(len(text) + 1, max_length), text[::order])  # EOS counts
                    for text, score in zip(*found, strict=True)
                ]
            )
        return [max(pair)[1] for pair in zip(*candidates, strict=True)]


def _mirror(report: Sequence[int]) -> list[int]:
    ended = report[-1] == EOS
    return [BOS, *reversed(report[1 : len(report) - ended]), *[EOS] * ended]
