"""Weights that earlier releases stored, as today's models need them."""

from typing import Any

import torch
from torch import Tensor


def add_coatt_reminder(model: Any, weights: dict[str, Tensor], prefix: str, *_: object) -> None:
    """The first release's CoAtt lacks the reminder. With zeros there, it writes as it did."""
    weights.setdefault(f"{prefix}reminder.weight", torch.zeros_like(model.reminder.weight))
