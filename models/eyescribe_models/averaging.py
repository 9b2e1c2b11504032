"""A moving average of weights, which is steadier from epoch to epoch than the weights are."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class WeightAverage(nn.Module):
    """Each step counts `decay` times as much as the next. The initial weights do not count."""

    total: Tensor

    def __init__(self, model: nn.Module, decay: float) -> None:
        super().__init__()
        self.decay, self.live = decay, list(model.parameters())
        self.means = nn.ParameterList(weight.detach().clone() for weight in self.live)
        self.register_buffer("total", torch.zeros((), dtype=torch.float64, device="cpu"))

    @torch.no_grad()
    def update(self) -> None:
        self.total.mul_(self.decay).add_(1)
        torch._foreach_lerp_(list(self.means), [*self.live], 1 / self.total.item())

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Inside it, the model has the average for its weights."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for live, mean in zip(self.live, self.means, strict=True):
            live.data, mean.data = mean.data, live.data
