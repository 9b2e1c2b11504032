"""Ids that only the holder of a key can link to a hospital's numbers."""

import hmac
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from eyescribe_data.errors import InputError
from eyescribe_data.files import read_bytes

KEY_FILE = "pseudonym.key"
MIN_KEY_BYTES = 16


@dataclass(frozen=True)
class Pseudonyms:
    """A plain hash would not do: anyone can hash every possible admission number."""

    key: bytes = field(repr=False)

    @classmethod
    def load(cls, path: Path) -> "Pseudonyms":
        key = read_bytes(path).strip()
        if len(key) < MIN_KEY_BYTES:
            raise InputError(f"The key in {path} is too short. Use {MIN_KEY_BYTES} or more bytes.")
        return cls(key)

    @classmethod
    def kept_in(cls, folder: Path) -> "Pseudonyms":
        """With a key that is made at first use."""
        path = folder / KEY_FILE
        with FileLock(folder / f"{KEY_FILE}.lock"):
            if not path.exists():
                path.touch(mode=0o600)
                path.write_text(secrets.token_hex(32))
            return cls.load(path)

    def of(self, kind: str, number: str) -> str:
        """`kind` keeps an admission number apart from an equal ultrasound number."""
        digest = hmac.digest(self.key, f"{kind}:{number}".encode(), "sha256")
        # Letters only, so that no spreadsheet takes it for a number.
        return "".join(chr(ord("a") + byte % 26) for byte in digest[:14])
