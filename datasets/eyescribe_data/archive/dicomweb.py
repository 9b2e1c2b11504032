"""An archive that speaks DICOMweb: searching it, fetching from it and storing in it."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path
from statistics import median_low
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset

from eyescribe_data.archive.sources import DicomStudy, Instance, Selection
from eyescribe_data.dicom import reading_dicom
from eyescribe_data.errors import InputError
from eyescribe_data.privacy.network import is_loopback
from eyescribe_data.rejects import Reject
from eyescribe_data.text import yes_or_no

SCHEME = "dicomweb+"
USER, PASSWORD, TOKEN = (f"EYESCRIBE_ARCHIVE_{name}" for name in ("USER", "PASSWORD", "TOKEN"))
TOKEN_FILE = "EYESCRIBE_ARCHIVE_TOKEN_FILE"
BEHIND_PROXY = "EYESCRIBE_ARCHIVE_BEHIND_PROXY"
PAGE = 200
ATTEMPTS, FIRST_PAUSE_S = 6, 0.5
"""The pauses double, so these outlast 15 s without the archive."""
TIMEOUTS_S = 10, 120
"""To connect, and between two parts of an answer."""
_MODALITIES = "ModalitiesInStudy"
_FIELDS = ["IssuerOfPatientID"]
_BUSY = (408, 429, 502, 503, 504)
_REFUSALS = {
    400: "The archive does not understand the request (400). Check its conformance statement.",
    404: "The archive no longer has it (404).",
    406: "The archive cannot send it in a form that EyeScribe reads (406).",
    409: "The archive has something that conflicts with it (409). Check its patient's tags.",
    413: "The archive, or a proxy before it, takes nothing so large (413). Have its limit raised.",
    415: "The archive does not take this kind of object (415). Have it allowed.",
    500: "The archive failed on it (500). Its administrator will find the cause in its log.",
}

# It logs the traceback of each failed request, which is explained here instead.
logging.getLogger("retrying").addFilter(lambda record: False)

Filters = dict[str, str]
T = TypeVar("T")


class ArchiveError(InputError):
    """The archive cannot be used now. A plain InputError is about one study or instance."""


class ArchiveDown(ArchiveError):
    """The archive does not answer, and may be back soon."""


class SearchRefused(ArchiveError):
    """The archive refused a search. DICOMweb's searches are not all offered everywhere."""


@dataclass(frozen=True)
class Credentials:
    user: str = ""
    password: str = field(default="", repr=False)
    token: str = field(default="", repr=False)
    certificates: str = ""
    """The file of the authority that signed the archive's certificate."""
    token_file: str = ""
    """It is read for each request, since a cloud archive's tokens last only an hour."""

    @classmethod
    def from_environment(cls) -> "Credentials":
        names = USER, PASSWORD, TOKEN, "REQUESTS_CA_BUNDLE"
        user, password, token, file = (os.environ.get(name, "") for name in names)
        if file and not Path(file).exists():
            raise InputError(f"REQUESTS_CA_BUNDLE names {file}, which does not exist. Correct it.")
        renewed = os.environ.get(TOKEN_FILE, "")
        files = file and os.path.realpath(file), renewed and str(Path(renewed).absolute())
        return cls(user, password, _checked(token, TOKEN), *files)

    def authorise(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self.token or self.token_file:
            request.headers["Authorization"] = f"Bearer {self._token()}"
        elif self.user:  # as bytes, or requests would encode them as Latin-1
            requests.auth.HTTPBasicAuth(self.user.encode(), self.password.encode())(request)
        return request

    def _token(self) -> str:
        if not self.token_file:
            return self.token
        try:
            return _checked(Path(self.token_file).read_text("utf-8-sig", "replace"), TOKEN_FILE)
        except OSError as error:
            raise ArchiveError(f"Cannot read {TOKEN_FILE}: {error.strerror}. Correct it.") from None


def _checked(token: str, variable: str) -> str:
    if not (token.isascii() and token.strip().isprintable()):
        raise ArchiveError(f"{variable} holds a character that no token has. Copy it again.")
    return token.strip()


def _without_charset(response: requests.Response, **_: object) -> None:
    """The client compares a reply's type as a whole, and JSON is always UTF-8."""
    kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if kind.endswith(("json", "xml")):
        response.headers["Content-Type"] = kind


def archive_url(address: str) -> str:
    """An archive's checked URL. No error quotes the address, since it may hold a password."""
    url = address.removeprefix(SCHEME).rstrip("/")
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or parts.query or parts.fragment:
        raise InputError(
            f"That is not an archive's address. Write it as {SCHEME}https://HOST/dicom-web, and "
            "choose studies with --since and --modality."
        )
    if "@" in parts.netloc:
        raise InputError(f"Take the password out of the address, and set {USER} and {PASSWORD}.")
    if parts.scheme == "http" and not (is_loopback(parts.hostname) or _is_behind_proxy()):
        raise InputError(
            "Over http://, the password and patients' images would cross the network unencrypted. "
            f"Use https://, or set {BEHIND_PROXY}=true if a proxy or tunnel on the way has TLS."
        )
    return url


def _is_behind_proxy() -> bool:
    return bool(yes_or_no(os.environ.get(BEHIND_PROXY, "")))


class Archive:
    def __init__(
        self, address: str, credentials: Credentials | None = None, attempts: int = ATTEMPTS
    ) -> None:
        self.url, self.attempts = archive_url(address), attempts
        self.rejects: list[Reject] = []
        self._takes_long_pages = True
        credentials = credentials or Credentials.from_environment()
        session = requests.Session()
        # It calls this address alone: no proxy, and nothing that a redirect names.
        session.trust_env, session.max_redirects = False, 0
        session.verify = credentials.certificates or True
        session.auth = credentials.authorise
        session.hooks["response"].append(_without_charset)
        self._client = DICOMwebClient(self.url, session, permissive_uid=True, timeout=TIMEOUTS_S)
        self._client.set_http_retry_params(retry=False)  # it would not repeat a broken answer

    def check(self) -> None:
        self._search(self._client.search_for_studies, {"StudyInstanceUID": "1.2"}, 0, 1)

    def studies(self, selection: Selection) -> list[DicomStudy]:
        """All the studies of a selection.

        Some archives stop at a number of results, whatever the page, and do not say so.

        A part of the search then has studies that the whole lacked, and each part is asked for.
        """
        filters = _filters(selection)
        studies = self._studies(filters)
        if not (parts := _parts(selection, studies)):
            return studies
        narrower = [*map(_filters, parts)]
        if len({s.day for s in studies}) == 1 and (times := [s.time for s in studies if s.time]):
            halves = f"-{median_low(times)}", f"{median_low(times)}-"
            narrower = [
                *(f for f in narrower if f != filters),
                *(filters | {"StudyTime": h} for h in halves),
            ]
        listed = (study.uid for part in narrower for study in self._if_offered(part))
        if {study.uid for study in studies}.issuperset(listed):
            return studies
        if parts == [selection]:
            raise ArchiveError(
                f"{self.url} lists only {len(studies)} of the studies of {selection.since}. Ask "
                "its administrator to raise its limit of results (LimitFindResults in Orthanc)."
            )
        return [study for part in parts for study in self.studies(part)]

    def _if_offered(self, filters: Filters) -> list[DicomStudy]:
        """Azure's service, for one, refuses to search by the time of day."""
        with suppress(*[SearchRefused] if "StudyTime" in filters else []):
            return self._studies(filters)
        return []

    def study(self, uid: str) -> DicomStudy | None:
        """One study as the archive has it now, or None if it has been deleted."""
        found = self._search(
            self._client.search_for_studies, {"StudyInstanceUID": uid}, 0, 1, _FIELDS
        )
        return next(map(DicomStudy.of, found), None)

    def _studies(self, filters: Filters) -> list[DicomStudy]:
        search, modality = self._client.search_for_studies, filters.get(_MODALITIES)
        studies = [*map(DicomStudy.of, self._all(search, filters, fields=_FIELDS))]
        if not (modality and len(studies) == PAGE):
            return studies
        # Orthanc 1.10 gives no second page of a search by modality, so that is matched here.
        wider = {k: v for k, v in filters.items() if k != _MODALITIES}
        every = self._all(search, wider, fields=_FIELDS)
        return [DicomStudy.of(t) for t in every if modality in (t.get(_MODALITIES) or modality)]

    def instances(self, study: DicomStudy) -> list[Instance]:
        def search(**asked: Any) -> Any:
            return self._client.search_for_instances(study.uid, **asked)

        found = self._all(
            search,
            {},
            "SOPInstanceUID",
            ["Modality", "SeriesNumber", "SOPClassUID"],
            study.instance_count,
        )
        instances = sorted(Instance.of(tags, str(tags.SeriesInstanceUID)) for tags in found)
        if len(instances) < (study.instance_count or 0):
            raise InputError(
                f"The archive lists only {len(instances)} of its {study.instance_count} instances. "
                "Ask its administrator to raise its limit of results."
            )
        return instances

    def fetch(self, study: DicomStudy, instance: Instance) -> Dataset:
        retrieve = self._client.retrieve_instance
        return self._ask(lambda: retrieve(study.uid, instance.address, instance.uid))

    def store(self, file: Dataset) -> None:
        """Store a file. It returns only if the archive has said that it has it."""
        answer = self._ask(lambda: self._client.store_instances([file], file.StudyInstanceUID))
        stored = (item.ReferencedSOPInstanceUID for item in answer.get("ReferencedSOPSequence", ()))
        if file.SOPInstanceUID not in stored:
            raise InputError(f"The archive did not confirm the {file.SOPClassUID.name} object.")

    def _all(
        self,
        search: Callable[..., Any],
        filters: Filters,
        uid: str = "StudyInstanceUID",
        fields: Sequence[str] = (),
        expected: int | None = None,
    ) -> Iterator[Dataset]:
        """A short page is not the last: an archive may have a smaller page size of its own."""
        seen, offset = set[str](), 0
        while page := self._page(search, filters, offset, fields):
            known, offset = len(seen), offset + len(page)
            for tags in page:  # a study that arrives meanwhile moves the others by a place
                if (own := str(tags.get(uid))) not in seen:
                    seen.add(own)
                    yield tags
            if len(seen) == expected:
                return
            if len(seen) == known and offset > 2 * known:
                raise ArchiveError(f"{self.url} gives the same page for every offset.")

    def _page(
        self, search: Callable[..., Any], filters: Filters, offset: int, fields: Sequence[str]
    ) -> list[Dataset]:
        """Pages grow, since an archive may repeat its whole search for each. Not all allow it."""
        if self._takes_long_pages and offset > PAGE:
            try:
                return self._search(search, filters, offset, offset, fields)
            except SearchRefused:
                self._takes_long_pages = False
        return self._search(search, filters, offset, PAGE, fields)

    def _search(
        self,
        search: Callable[..., Any],
        filters: Filters,
        offset: int,
        limit: int,
        fields: Sequence[str] = (),
    ) -> list[Dataset]:
        def page() -> list[Dataset]:
            found = search(search_filters=filters, offset=offset, limit=limit, fields=fields)
            return [Dataset.from_json(tags) for tags in found]

        try:
            return self._ask(page)
        except ArchiveError:
            raise
        except InputError:
            raise SearchRefused(
                f"{self.url} does not answer a search as a DICOMweb archive does. Check the "
                "address, which often ends in /dicom-web."
            ) from None

    def _ask(self, request: Callable[[], T]) -> T:
        for attempt in range(self.attempts - 1):
            try:
                return self._ask_once(request)
            except ArchiveDown:
                time.sleep(FIRST_PAUSE_S * 2**attempt)
        return self._ask_once(request)

    def _ask_once(self, request: Callable[[], T]) -> T:
        with reading_dicom("The archive's answer"):
            try:
                return request()
            except requests.RequestException as error:
                raise self._explained(error) from None

    def _explained(self, error: requests.RequestException) -> InputError:
        status = None if error.response is None else error.response.status_code
        if status in (401, 403):
            return ArchiveError(
                f"{self.url} refuses the credentials ({status}). Set {USER} and {PASSWORD}, or "
                f"{TOKEN}, or {TOKEN_FILE} for a token that expires."
            )
        if isinstance(error, requests.TooManyRedirects):
            return ArchiveError(f"{self.url} redirects elsewhere. Give the archive's own address.")
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return ArchiveError(
                f"The certificate of {self.url} is not trusted. Name the file of your site's "
                "certificate authority in REQUESTS_CA_BUNDLE."
            )
        if isinstance(error, requests.JSONDecodeError) or status not in (None, *_BUSY):
            usual = f"The archive refused it ({status or 'no JSON'})."
            return InputError(_REFUSALS.get(status or 0, usual))
        return ArchiveDown(f"{self.url} does not answer ({status or type(error).__name__}).")


def _filters(selection: Selection) -> Filters:
    days = "-".join(f"{day:%Y%m%d}" if day else "" for day in (selection.since, selection.until))
    filters = {"StudyDate": days if days != "-" else "", _MODALITIES: selection.modality}
    return {name: value for name, value in filters.items() if value}


def _parts(selection: Selection, studies: Sequence[DicomStudy]) -> list[Selection]:
    """The middle day of the studies, and the days before and after it."""
    days = []
    for study in studies:
        with suppress(ValueError):
            days.append(date.fromisoformat(study.day))
    if len(days) < 2:
        return []
    middle, day = median_low(days), timedelta(days=1)
    parts = [replace(selection, since=middle, until=middle)]
    if not selection.since or selection.since < middle:
        parts.append(replace(selection, until=middle - day))
    if not selection.until or middle < selection.until:
        parts.append(replace(selection, since=middle + day))
    return parts
