"""What the gateway sends a replica: a request that has been decoded and checked."""

from dataclasses import dataclass, field

import numpy as np

from eyescribe.references import ModelSource
from eyescribe_data.record import Flow


@dataclass(frozen=True, repr=False)  # so that no log line can show one
class Order:
    source: ModelSource
    """The gateway chooses the version, so all replicas change to a new one at the same moment."""
    pixels: np.ndarray
    keywords: list[str] = field(default_factory=list)
    flow: Flow | None = None
    threshold: float | None = None
    explain: bool = False
    keywords_only: bool = False
