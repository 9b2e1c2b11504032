"""Named users. Each has a personal token, of which only a digest is stored.

A token begins with the name of its user's file, so a request needs one read, and no copy of the
answer is kept that could outlive a revocation.
"""

import hashlib
import hmac
import re
import secrets
from datetime import UTC, datetime

from eyescribe_data.documents import Document, parse_json
from eyescribe_data.errors import InputError, nearest, shortened
from eyescribe_data.storage import Location
from eyescribe_data.text import normalise

_TOKEN = re.compile(r"es_([0-9a-f]{16})_[0-9a-f]{48}")
_FILE = re.compile(r"[0-9a-f]{16}\.json")
MAX_NAME_BYTES = 64
"""DICOM's limit for a person's name."""


class User(Document):
    name: str
    """As signed reports show it."""
    digest: str | None
    """None once the token is revoked. A token is too long to guess, so a quick hash is enough."""
    issued: datetime
    revoked: datetime | None = None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _key(name: str) -> str:
    return _digest(" ".join(normalise(name).casefold().split()))[:16]


class Users:
    def __init__(self, storage: Location) -> None:
        self._folder = storage / "users"

    def exist(self) -> bool:
        """Revoked ones count, or revoking the last would open the service to everyone."""
        return any(map(_FILE.fullmatch, self._folder.names()))

    def every(self) -> list[User]:
        keys = (
            name.removesuffix(".json") for name in filter(_FILE.fullmatch, self._folder.names())
        )
        return sorted(filter(None, map(self._read, keys)), key=lambda user: user.name)

    def add(self, name: str) -> tuple[User, str]:
        """Add a user. It also returns the token, which cannot be shown again."""
        name = " ".join(name.split())
        if (
            not re.fullmatch(r"[^\\^=]+", name)
            or not name.isprintable()
            or len(name.encode()) > MAX_NAME_BYTES
        ):
            raise InputError(
                f"{shortened(name)!r} cannot be a user's name. Use up to {MAX_NAME_BYTES} letters "
                f"or {MAX_NAME_BYTES // 3} Chinese characters, and none of \\ ^ =."
            )
        token = f"es_{_key(name)}_{secrets.token_hex(24)}"
        user = User(name=name, digest=_digest(token), issued=datetime.now(UTC))
        if not self._file(_key(name)).create(user.model_dump_json().encode()):
            if (earlier := self._read(_key(name))) and earlier.digest:
                raise InputError(
                    f"{earlier.name} has a token already. Run `eyescribe user revoke` first, or "
                    "give a namesake a name that tells the two apart."
                )
            self._write(user)
        return user, token

    def revoke(self, name: str) -> User:
        if not name.isprintable() or not (user := self._read(_key(name))):
            known = [user.name for user in self.every()]
            raise InputError(f"There is no user {shortened(name)}. {nearest(name, known)}")
        revoked = user.revoked or datetime.now(UTC)
        self._write(user := user.model_copy(update={"digest": None, "revoked": revoked}))
        return user

    def holder_of(self, token: str) -> str | None:
        user = self._read(match[1]) if (match := _TOKEN.fullmatch(token)) else None
        return (
            user.name if user and hmac.compare_digest(user.digest or "", _digest(token)) else None
        )

    def _file(self, key: str) -> Location:
        return self._folder / f"{key}.json"

    def _read(self, key: str) -> User | None:
        try:
            return parse_json(User, self._file(key).read(), str(self._file(key)))
        except FileNotFoundError:
            return None

    def _write(self, user: User) -> None:
        self._file(_key(user.name)).write(user.model_dump_json().encode())


def is_personal(token: str) -> bool:
    return bool(_TOKEN.fullmatch(token))
