"""ContextGPT (Huang et al., 2021): causal self-attention sums the keywords up.

Its blocks are shaped like GPT's, and trained from scratch.
"""

from torch import Tensor, nn

from eyescribe_models.baselines.recurrent import Summarising
from eyescribe_models.config import ModelConfig
from eyescribe_models.inputs import Source
from eyescribe_models.layers import EncoderLayer, FeedForward, Layout, positions


class ContextGPT(Summarising):
    parts = 2

    def build(self, config: ModelConfig) -> None:
        super().build(config)
        self.blocks = nn.ModuleList(EncoderLayer(config, nn.GELU) for _ in range(config.layers))
        self.reinforce = FeedForward(config)

    def summarise(self, source: Source) -> list[Tensor]:
        keywords = self.words.keywords(source)
        layout = Layout.of_rows(keywords)
        x = layout.flat(keywords.values + positions(keywords.values))
        for block in self.blocks:
            x = block(x, layout, causal=True)  # which also hides the padding
        mean = keywords.holding(layout.padded(x)).mean()
        return [self.patches(source).mean(), mean + self.reinforce(mean)]
