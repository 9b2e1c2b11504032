"""The site's secret key, which hides patient numbers in pseudonyms, withdrawals and pilots.

A plain hash would not do: anyone can hash every possible number.
"""

import base64
import hmac
import logging
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken
from filelock import FileLock

from eyescribe_data.documents import read_bytes
from eyescribe_data.errors import InputError

KEY_VARIABLE, KEY_FILE = "EYESCRIBE_PSEUDONYM_KEY", "pseudonym.key"
MIN_KEY_BYTES = 16

log = logging.getLogger(__name__)


def default_home() -> Path:
    return Path(os.environ.get("EYESCRIBE_HOME") or "~/.eyescribe").expanduser().resolve()


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    @classmethod
    def of(cls, content: bytes, origin: object) -> "Key":
        if len(secret := content.strip()) < MIN_KEY_BYTES:
            raise InputError(
                f"The key in {origin} is too short. Use {MIN_KEY_BYTES} or more bytes."
            )
        return cls(secret)

    @property
    def fingerprint(self) -> str:
        return self.digest("key", "fingerprint").hex()[:16]

    def digest(self, kind: str, text: str) -> bytes:
        """A keyed digest. `kind` keeps an admission number apart from an ultrasound number."""
        return hmac.digest(self.secret, f"{kind}:{text}".encode(), "sha256")

    def pseudonym(self, kind: str, number: str) -> str:
        # Letters only, so that no spreadsheet takes it for a number.
        return "".join(chr(ord("a") + byte % 26) for byte in self.digest(kind, number)[:14])

    def encrypted(self, content: bytes) -> bytes:
        return self._cipher.encrypt(content)

    def decrypted(self, content: bytes) -> bytes:
        try:
            return self._cipher.decrypt(content)
        except InvalidToken:
            raise InputError("An encrypted file is damaged. Restore it from a copy.") from None

    @property
    def _cipher(self) -> Fernet:
        return Fernet(base64.urlsafe_b64encode(self.digest("key", "encryption")))


@dataclass(frozen=True)
class Keyring:
    """A command's keys: that of `--key`, then that of the environment, then that in the home."""

    home: Path
    named: Path | None = None

    def present(self) -> list[Key]:
        keys = [Key.of(read_bytes(self.named), self.named)] if self.named else []
        if secret := os.environ.get(KEY_VARIABLE):
            keys.append(Key.of(secret.encode(), KEY_VARIABLE))
        file = self.home / KEY_FILE
        return keys + ([Key.of(read_bytes(file), file)] if file.exists() else [])

    def first(self) -> Key:
        """The key for a dataset that has none yet. It is made if there is none."""
        file = self.home / KEY_FILE
        with FileLock(f"{file}.lock"):
            if not self.present():
                file.touch(mode=0o600)
                file.write_text(secrets.token_hex(32))
                log.warning(
                    f"Made the secret key {file}. Keep a copy of it in a safe place: datasets "
                    "that use it take no new records without it."
                )
            return self.present()[0]

    def matching(self, fingerprint: str, dataset: str) -> Key:
        for key in self.present():
            if key.fingerprint == fingerprint:
                return key
        raise wrong_key(dataset, self)


def wrong_key(dataset: str, keys: Keyring) -> InputError:
    return InputError(
        f"{dataset} was made with another pseudonym key. With this one, its patients would get new "
        f"ids and withdrawn ones would return. Restore that key as {keys.home / KEY_FILE} or in "
        f"{KEY_VARIABLE}, or name its file with --key."
    )
