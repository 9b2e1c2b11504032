"""A service's settings: `--set` on the command line, and `args` in a Serve config file."""

from datetime import date

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from eyescribe_data.documents import Document
from eyescribe_data.images import MAX_BYTES


class Service(Document):
    models: tuple[str, ...] = ()
    """By default every @champion, also those that are registered later."""
    corrections: str | None = None
    """A folder in which clinicians may save edited drafts. By default nothing is stored."""
    archive: str | None = None
    """A DICOMweb address. Its new studies get drafts by the first of `models`."""
    modality: str | None = Field(default=None, pattern="^[A-Z0-9_]{1,16}$")
    since: date | None = None
    """The day of the first studies to draft. By default a week before the pilot first ran."""
    shadow: bool = False
    """Drafts are made and hidden, to be scored against the archive's own reports."""
    archive_seconds: PositiveFloat = 30
    """How often the archive is asked for new studies, and offered reports that wait."""
    patient_system: str = "urn:eyescribe:patient-id"
    """In FHIR, the URI of your hospital's patient ids."""
    accession_system: str = "urn:eyescribe:accession-number"
    """And that of its accession numbers."""
    behind_proxy: bool = False
    """A proxy in front of it speaks TLS, so it may listen on a network without."""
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
    megapixels: PositiveInt = 600
    """Most in one request's images together."""
    poll_seconds: PositiveFloat = 5
    """How often the registry is asked whether an alias has moved."""

    @model_validator(mode="after")
    def _ordered(self) -> "Service":
        if self.min_replicas > self.max_replicas:
            raise ValueError("min_replicas exceeds max_replicas")
        if not self.archive and (self.modality or self.since or self.shadow):
            raise ValueError("modality, since and shadow need an archive")
        return self
