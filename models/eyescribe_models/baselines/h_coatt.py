"""Hierarchical co-attention (Lu et al., 2016), with the keywords in place of a question."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eyescribe_models.attribution import AttentionMaps, calls_to
from eyescribe_models.baselines.recurrent import Summarising
from eyescribe_models.config import ModelConfig
from eyescribe_models.inputs import Rows, Source

PHRASE_LENGTHS = (1, 2, 3)


class ParallelCoAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.affinity = nn.Linear(width, width, bias=False)
        self.from_patches = nn.Linear(width, width, bias=False)
        self.from_text = nn.Linear(width, width, bias=False)
        self.patch_score = nn.Linear(width, 1, bias=False)
        self.text_score = nn.Linear(width, 1, bias=False)

    def forward(self, patches: Rows, text: Rows) -> Tensor:
        """Pool patches and keywords, each by the other, and add them: (record, width)."""
        patch_weights, text_weights = self.weights(patches, text)
        return patches.weighted(patch_weights) + text.weighted(text_weights)

    def weights(self, patches: Rows, text: Rows) -> tuple[Tensor, Tensor]:
        real = text.mask[:, :, None] & patches.mask[:, None]
        affinity = (self.affinity(text.values) @ patches.values.mT).tanh() * real
        seen, read = self.from_patches(patches.values), self.from_text(text.values)
        patch_weights = patches.softmax(
            self.patch_score((seen + affinity.mT @ read).tanh())[..., 0]
        )
        text_weights = text.softmax(self.text_score((read + affinity @ seen).tanh())[..., 0])
        return patch_weights, text_weights


class HCoAtt(Summarising):
    def build(self, config: ModelConfig) -> None:
        super().build(config)
        width = config.width
        self.phrases = nn.ModuleList(nn.Conv1d(width, width, n) for n in PHRASE_LENGTHS)
        self.sequence = nn.LSTM(width, width, batch_first=True)
        self.levels = nn.ModuleList(ParallelCoAttention(width) for _ in range(3))
        self.combine = nn.ModuleList(nn.Linear(parts * width, width) for parts in (1, 2, 2))

    def summarise(self, source: Source) -> list[Tensor]:
        patches, keywords = self.patches(source), self.words.keywords(source)
        words = keywords.values * keywords.mask[..., None]  # a phrase may reach into the padding
        grams = [
            convolve(F.pad(words.mT, (0, length - 1)))
            for convolve, length in zip(self.phrases, PHRASE_LENGTHS, strict=True)
        ]
        phrases = torch.stack(grams).amax(dim=0).tanh().mT

        texts = words, phrases, self.sequence(phrases)[0]
        summary: list[Tensor] = []
        for text, level, combine in zip(texts, self.levels, self.combine, strict=True):
            pooled = level(patches, keywords.holding(text))
            summary = [combine(torch.cat([pooled, *summary], dim=-1)).tanh()]
        return summary

    def attended(self, source: Source, tokens: Tensor) -> AttentionMaps:
        """The mean attention of its three levels, which is the same for the whole report."""
        levels = cast(list[ParallelCoAttention], self.levels)
        with calls_to(*levels) as calls:
            self.summarise(source)
        weights = [lv.weights(*call.arguments) for lv, call in zip(levels, calls, strict=True)]
        means = (torch.cat(parts).mean(dim=0) for parts in zip(*weights, strict=True))
        return AttentionMaps(*(mean.expand(tokens.shape[1], -1) for mean in means))
