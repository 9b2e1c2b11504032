"""CoAtt (Jing et al., 2018): a sentence LSTM picks each topic, and a word LSTM writes it out."""

import torch
from torch import Tensor, nn

from eyescribe_models import layers
from eyescribe_models.attribution import AttentionMaps, calls_to, outputs
from eyescribe_models.baselines.recurrent import AdditiveAttention, Context, Recurrent, State, zeros
from eyescribe_models.config import ModelConfig
from eyescribe_models.inputs import BOS, Source
from eyescribe_models.migrations import add_coatt_reminder


class CoAtt(Recurrent):
    def __init__(self, config: ModelConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels, classes)
        # Early training saturates the topic's tanh. Through it alone, every sentence of every
        # record would be the same, and none the last. So the sentence's state reaches each word.
        self.reminder = nn.Linear(config.width, config.width, bias=False)
        self.register_load_state_dict_pre_hook(add_coatt_reminder)

    def build(self, config: ModelConfig) -> None:
        width = config.width
        self.patch_attention = AdditiveAttention(width)
        self.keyword_attention = AdditiveAttention(width)
        self.combine = nn.Linear(2 * width, width)
        self.sentence_cell = nn.LSTMCell(width, width)
        self.topic = nn.Linear(2 * width, width)
        self.word_cell = nn.LSTMCell(width, width)

    def begin(self, source: Source) -> tuple[Context, State]:
        patches, keywords = self.patches(source), self.words.keywords(source)
        keys = self.patch_attention.keys(patches), self.keyword_attention.keys(keywords)
        return (patches, keywords, *keys), zeros(patches.values[:, 0], 4)

    def advance(
        self, token: Tensor, word: Tensor, context: Context, state: State
    ) -> tuple[Tensor, State]:
        """The state is the sentence LSTM's hidden and cell vectors, then the word LSTM's."""
        opens = self._opens(token)[:, None]
        # Asking a GPU whether any row opens a sentence would cost more than opening all.
        if opens.device.type not in layers.HOST or opens.any():
            opened = self._open_sentence(context, state)
            state = tuple(new.where(opens, old) for new, old in zip(opened, state, strict=True))
        reminder = self.reminder(state[0])
        hidden, cell = self.word_cell(word + reminder, state[2:])
        return hidden + reminder, (*state[:2], hidden, cell)

    def attended(self, source: Source, tokens: Tensor) -> AttentionMaps:
        """The attention of each word, which is that of its sentence."""
        with calls_to(self.patch_attention) as seen, calls_to(self.keyword_attention) as named:
            self(source, tokens)
        sentence = self._opens(tokens[0]).cumsum(0) - 1
        return AttentionMaps(outputs(seen)[sentence], outputs(named)[sentence])

    def _opens(self, tokens: Tensor) -> Tensor:
        return torch.stack([tokens == token for token in (BOS, *self.full_stops)]).any(dim=0)

    def _open_sentence(self, context: Context, state: State) -> State:
        patches, keywords, patch_keys, keyword_keys = context
        seen = patches.weighted(self.patch_attention(patch_keys, state[0]))
        named = keywords.weighted(self.keyword_attention(keyword_keys, state[0]))
        both = self.combine(torch.cat([seen, named], dim=-1))
        sentence = self.sentence_cell(both, state[:2])
        topic = self.topic(torch.cat([sentence[0], both], dim=-1)).tanh()
        return *sentence, *self.word_cell(topic)
