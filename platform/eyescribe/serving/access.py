"""Who may use the service, and what is settled before a request's body is read.

Whoever has the shared token or a personal one may use it. If there is neither kind, it answers
this machine alone.
"""

import asyncio
import hashlib
import hmac
import json
import os
import re
import time
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from eyescribe.serving.metrics import Metrics
from eyescribe.serving.options import Service
from eyescribe.serving.users import Users, is_personal
from eyescribe.settings import Settings
from eyescribe_data.errors import InputError
from eyescribe_data.privacy.network import is_loopback, require_tls

TOKEN_VARIABLE = "EYESCRIBE_SERVE_TOKEN"
MIN_TOKEN_CHARACTERS = 16

OPEN = re.compile(r"/(healthz|worklist|docs|openapi\.json|(page|static-offline-docs)/.*)?")
"""What needs no token. Any other path does."""
RETRY_AFTER_S = 2
FORM_BYTES = 256 * 1024
"""The room for a form's fields and boundaries, beside its images."""
SLOWEST_BYTES_A_SECOND = 4096
"""An upload that only trickles would never be idle, and never end."""


@dataclass(frozen=True)
class Access:
    users: Users
    digest: bytes | None = None
    """Of the shared token, so that Ray, which stores a deployment's arguments, never has it."""
    on_network: bool = False

    @classmethod
    def from_environment(cls, settings: Settings) -> "Access":
        if not (token := os.environ.get(TOKEN_VARIABLE, "").strip()):
            return cls(Users(settings.storage))
        if len(token) < MIN_TOKEN_CHARACTERS or not re.fullmatch("[!-~]+", token):
            raise InputError(
                f"{TOKEN_VARIABLE} needs at least {MIN_TOKEN_CHARACTERS} ASCII characters and no "
                "spaces. Make one with `openssl rand -hex 32`."
            )
        if is_personal(token):
            raise InputError(f"{TOKEN_VARIABLE} holds a personal token. Give it one of its own.")
        return cls(Users(settings.storage), _digest(token))

    def listening_on(self, host: str | None) -> "Access":
        if not (self.digest or is_loopback(host) or self.users.exist()):
            raise InputError(
                f"Listening on {host} needs a token. Set {TOKEN_VARIABLE}, for example to the "
                "output of `openssl rand -hex 32`, run `eyescribe user add`, or listen on "
                "127.0.0.1."
            )
        return replace(self, on_network=not is_loopback(host))

    async def check(self, headers: Headers) -> str | None:
        """Refuse a request that may not pass. Returns the user's name, if its token is personal."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        if self.digest and hmac.compare_digest(_digest(token), self.digest):
            return None
        try:
            if is_personal(token) and (
                user := await asyncio.to_thread(self.users.holder_of, token)
            ):
                return user
            needs_token = (
                self.digest or self.on_network or await asyncio.to_thread(self.users.exist)
            )
        except (OSError, InputError):
            raise unavailable("The list of users cannot be read.") from None
        if needs_token:
            remedy = "Send a valid token as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, remedy, {"WWW-Authenticate": "Bearer"})
        # Any site that a browser here opens can send it requests for 127.0.0.1.
        host = headers.get("host", "")
        own_page = headers.get("origin", f"http://{host}").partition("://")[2] == host
        if not (own_page and _names_loopback(host)):
            raise HTTPException(
                403,
                f"Without {TOKEN_VARIABLE}, this service answers only its own page, at localhost.",
            )
        return None


def check_encryption(service: Service, host: str | None, has_tls: bool) -> None:
    require_tls(host, has_tls or service.behind_proxy, "--set behind_proxy=true")


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.strip().encode()).digest()


def _names_loopback(header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{header}").hostname)
    except ValueError:
        return False


def unavailable(reason: str) -> HTTPException:
    return HTTPException(503, f"{reason} Try again shortly.", {"Retry-After": str(RETRY_AFTER_S)})


class Refused(HTTPException):
    """An HTTP refusal, whose cause may have a code by which the page translates it."""

    def __init__(self, status: int, cause: InputError) -> None:
        super().__init__(status, str(cause))
        self.cause = cause


def refusal(error: HTTPException) -> Response:
    """The response to a refused request. It is ASCII, as it may quote invalid Unicode."""
    cause = error.cause if isinstance(error, Refused) else None
    coded = {"code": cause.code, "items": cause.items} if cause and cause.code else {}
    content = json.dumps({"detail": error.detail} | coded)
    return Response(content, error.status_code, error.headers, "application/json")


class Admission:
    """ASGI middleware that checks a request's token, size and pace, and the room in the queue."""

    def __init__(self, app: ASGIApp, service: Service, access: Access, metrics: Metrics) -> None:
        self.app, self.service, self.access, self.metrics = app, service, access, metrics
        self.under_way = 0
        metrics.under_way.set_function(lambda: self.under_way)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started, status = time.perf_counter(), 500

        async def send_unstored(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"cache-control", b"no-store")]
            await send(message)

        try:
            await self._admit(scope, receive, send_unstored)
        except HTTPException as error:
            await refusal(error)(scope, receive, send_unstored)
        except asyncio.CancelledError:
            status = 499  # the client has left
            raise
        finally:
            self.metrics.count_request(scope["path"], status, time.perf_counter() - started)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, received = Headers(scope=scope), 0
        if not OPEN.fullmatch(scope["path"].removeprefix(scope.get("root_path", ""))):
            user = await self.access.check(headers)
            scope = {**scope, "state": {**scope.get("state", {}), "user": user}}
        if scope["method"] != "POST":
            await self.app(scope, receive, send)
            return
        self._check_size(int(headers.get("content-length", 0)))
        self._check_room()
        started, queued = time.monotonic(), False

        async def receive_counted() -> Message:
            """An upload takes its place in the queue only once it is whole."""
            nonlocal received, queued
            if queued:
                return await receive()
            behind = time.monotonic() - started - received / SLOWEST_BYTES_A_SECOND
            try:
                async with asyncio.timeout(self.service.idle_seconds - max(behind, 0)):
                    message = await receive()
            except TimeoutError:
                reason = "The upload stalled. Send it again."
                raise HTTPException(408, reason, {"Connection": "close"}) from None
            received += len(message.get("body", b""))
            self._check_size(received)  # a chunked upload states no length
            if message["type"] == "http.request" and not message.get("more_body"):
                self._check_room()
                self.under_way, queued = self.under_way + 1, True
            return message

        try:
            await self.app(scope, receive_counted, send)
        finally:
            self.under_way -= queued

    def _check_room(self) -> None:
        if self.under_way >= self.service.queue:
            raise unavailable("The queue is full.")

    def _check_size(self, size: int) -> None:
        most = self.service.upload_mib
        if size > (most << 20) + FORM_BYTES:
            raise HTTPException(413, f"The request is larger than {most} MiB. Reduce the images.")
