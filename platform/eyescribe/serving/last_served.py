"""What a service last had, for a restart while MLflow is down or a champion is broken."""

import hashlib

from pydantic import Field

from eyescribe.references import ModelSource
from eyescribe.serving.options import Service
from eyescribe.settings import Settings
from eyescribe_data.documents import Document, parse_json
from eyescribe_data.storage import Location


class LastServed(Document):
    sources: dict[str, ModelSource] = Field(default_factory=dict)
    """By the reference that led to each."""

    @classmethod
    def read(cls, settings: Settings, service: Service) -> "LastServed":
        file = _file(settings, service)
        return parse_json(cls, file.read(), str(file)) if file.exists() else cls()

    def write(self, settings: Settings, service: Service) -> None:
        _file(settings, service).write(self.model_dump_json().encode())


def _file(settings: Settings, service: Service) -> Location:
    key = hashlib.sha256(repr((settings.tracking_uri, sorted(service.models))).encode())
    return settings.storage / "serving" / f"{key.hexdigest()[:16]}.json"
