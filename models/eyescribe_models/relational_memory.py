"""R2Gen's relational memory: a few gated slots that follow the text so far."""

import torch
from torch import Tensor, nn

from eyescribe_models.config import ModelConfig
from eyescribe_models.layers import Attention, Layout, xavier
from eyescribe_models.past import KeysValues


class RelationalMemory(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.width
        self.slots = config.memory_slots
        self.attention = Attention(config)
        self.mlp = nn.Sequential(
            nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.word_gates = nn.Linear(width, 2 * width)
        self.slot_gates = nn.Linear(width, 2 * width)
        xavier(self)

    def forward(self, words: Tensor, state: Tensor | None = None) -> Tensor:
        """(row, length, width) -> the state after each word, (row, length, slot, width)."""
        rows, length, width = words.shape
        if state is None:
            state = torch.eye(self.slots, width, device=words.device).expand(rows, -1, -1)
        # What depends on the words alone is computed for all steps at once.
        keys, values = self.attention.project(words.flatten(0, 1), Layout(rows, length))
        steps = keys.split(1, dim=2), values.split(1, dim=2), self.word_gates(words).split(1, dim=1)

        layout, states = Layout(rows, self.slots), []
        for key, value, word_gates in zip(*steps, strict=True):
            flat = layout.flat(state)
            slots_and_word = self.attention.project(flat, layout).then(KeysValues(key, value))
            update = flat + self.attention(flat, layout, slots_and_word)
            update = layout.padded(update + self.mlp(update))
            admit, keep = (word_gates + self.slot_gates(state.tanh())).sigmoid().chunk(2, dim=-1)
            state = admit * update.tanh() + keep * state
            states.append(state)
        return torch.stack(states, dim=1)
