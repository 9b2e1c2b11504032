"""Who may use the service: whoever has its token, or without one, this machine alone."""

import hashlib
import hmac
import ipaddress
import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from eyescribe_data.errors import InputError

TOKEN_VARIABLE = "EYESCRIBE_SERVE_TOKEN"
MIN_TOKEN_CHARACTERS = 16


@dataclass(frozen=True)
class Access:
    digest: bytes | None = None
    """Of the token, so that Ray, which stores a deployment's arguments, never has it."""

    @classmethod
    def from_environment(cls) -> "Access":
        if not (token := os.environ.get(TOKEN_VARIABLE, "").strip()):
            return cls()
        if len(token) < MIN_TOKEN_CHARACTERS or not re.fullmatch("[!-~]+", token):
            raise InputError(
                f"{TOKEN_VARIABLE} needs at least {MIN_TOKEN_CHARACTERS} ASCII characters and no "
                "spaces. Make one with `openssl rand -hex 32`."
            )
        return cls(_digest(token))

    def check_host(self, host: str | None) -> None:
        if not (self.digest or _is_loopback(host)):
            raise InputError(
                f"Listening on {host} needs a token. Set {TOKEN_VARIABLE}, for example to the "
                "output of `openssl rand -hex 32`, or listen on 127.0.0.1."
            )

    def check(self, headers: Headers) -> None:
        if self.digest:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(_digest(token), self.digest):
                remedy = "Send the service's token as `Authorization: Bearer TOKEN`."
                raise HTTPException(401, remedy, {"WWW-Authenticate": "Bearer"})
            return
        # Any site that a browser here opens can send it requests for 127.0.0.1.
        host = headers.get("host", "")
        own_page = headers.get("origin", f"http://{host}").partition("://")[2] == host
        if not (own_page and _names_loopback(host)):
            raise HTTPException(
                403,
                f"Without {TOKEN_VARIABLE}, this service answers only its own page, at localhost.",
            )


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.strip().encode()).digest()


def _names_loopback(header: str) -> bool:
    try:
        return _is_loopback(urlsplit(f"//{header}").hostname)
    except ValueError:
        return False


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
