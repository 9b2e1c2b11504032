"""A service's settings: `--set` on the command line, and `args` in a Serve config file."""

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from eyescribe_data.documents import Document
from eyescribe_data.images import MAX_BYTES


class Service(Document):
    models: tuple[str, ...] = ()
    """By default every @champion, also those that are registered later."""
    corrections: str | None = None
    """A folder in which clinicians may save edited drafts. By default nothing is stored."""
    batch_size: PositiveInt = 16
    """Most requests that a replica answers together."""
    batch_wait_ms: NonNegativeFloat = 2
    """How long the first of them waits for others, if the replica is idle."""
    queue: PositiveInt = 128
    """Most requests that wait for a model or are with one. Further ones get 503."""
    idle_seconds: PositiveFloat = 15
    """An upload that pauses for this long gets 408."""
    wait_seconds: PositiveFloat = 120
    """A request that no replica has answered in this time gets 503 too."""
    min_replicas: PositiveInt = 1
    max_replicas: PositiveInt = 2
    """Replicas are added while each has more than a batch of requests."""
    cpus: NonNegativeFloat = 0
    """Reserved by each replica, and its threads. With 0, an idle service blocks no sweep."""
    gpus: float = Field(default=0, ge=0, le=1)
    """The GPUs of each replica. With 0.25, four share one."""
    upload_mib: PositiveInt = MAX_BYTES >> 20
    """The largest request, in MiB."""
    megapixels: PositiveInt = 200
    """Most in one request's images together."""
    poll_seconds: PositiveFloat = 5
    """How often the registry is asked whether an alias has moved."""

    @model_validator(mode="after")
    def _ordered(self) -> "Service":
        if self.min_replicas > self.max_replicas:
            raise ValueError("min_replicas exceeds max_replicas")
        return self
