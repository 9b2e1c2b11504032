"""Every move of a model's @champion, as numbered tags of the registered model."""

import getpass
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from eyescribe.tracking.layout import CHAMPION
from eyescribe.tracking.registry import Registry
from eyescribe_data.documents import Document, parse_json

MOVE_TAG, FORCED_TAG = "eyescribe.move.", "eyescribe.forced"


class Move(Document):
    action: Literal["promote", "rollback"]
    previous: str | None
    version: str
    forced: bool = False
    objections: list[str] = Field(default_factory=list)
    """What --force overruled."""
    dataset: str | None = None
    scores: dict[str, float] = Field(default_factory=dict)
    user: str = Field(default_factory=getpass.getuser)
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


class ChampionHistory:
    """Hold the store's lock while using one."""

    def __init__(self, registry: Registry, name: str) -> None:
        self.client, self.name = registry.client, name
        self.champion = registry.aliases_of(name).get(CHAMPION)
        tags = self.client.get_registered_model(name).tags
        self.moves = {
            int(key.removeprefix(MOVE_TAG)): parse_json(Move, value.encode(), f"{name}'s tag {key}")
            for key, value in tags.items()
            if key.startswith(MOVE_TAG)
        }

    def replaced(self) -> str | None:
        """The champion before this one. A promotion that was undone no longer counts."""
        standing: list[Move] = []
        for _, move in sorted(self.moves.items()):
            if move.action == "promote":
                standing.append(move)
            else:
                while standing and standing.pop().version != move.previous:
                    pass
        return next((m.previous for m in reversed(standing) if m.version == self.champion), None)

    def apply(self, move: Move) -> None:
        """In an order in which a kill leaves the champion with a promotion that can be undone."""
        if move.action == "rollback":
            self.client.set_registered_model_alias(self.name, CHAMPION, move.version)
        tag = f"{MOVE_TAG}{max(self.moves, default=0) + 1:04}"
        self.client.set_registered_model_tag(self.name, tag, move.model_dump_json())
        if move.forced:
            self.client.set_model_version_tag(self.name, move.version, FORCED_TAG, "true")
        if move.action == "promote":
            self.client.set_registered_model_alias(self.name, CHAMPION, move.version)
