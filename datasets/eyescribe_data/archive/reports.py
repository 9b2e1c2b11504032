"""A study's own report, from a structured report or a PDF: without names, and eye by eye.

The tags say who the patient is, so unlike `dataset build` this need not guess at names, and
leaves the wording as it was.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import Field
from pydicom import Dataset, uid
from pydicom.valuerep import PersonName

from eyescribe_data.archive.sources import tag_text
from eyescribe_data.building import reports as printed
from eyescribe_data.building.typed_text import pdf_lines
from eyescribe_data.documents import Section
from eyescribe_data.errors import InputError
from eyescribe_data.fields import MAX_REPORT_CHARACTERS, parse_eye
from eyescribe_data.findings.blanks import names_each_eye
from eyescribe_data.findings.sides import BOTH, REMOVABLE_SIDE, sides_of
from eyescribe_data.ocr import has_ocr, read_lines
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.record import Eye
from eyescribe_data.text import HAN, normalise

BY_TABLE = "Give its text in a table, with --reports."
LATERALITY_CODES = ("272741003", "G-C171")
"""In SNOMED CT, and in the older SNOMED RT."""
_SIDE_CODES: dict[str, Eye] = {"7771000": "left", "G-A101": "left"}
_SIDE_CODES |= {"24028007": "right", "G-A100": "right"}
_FINDING = re.compile("finding|impression|conclusion|result|所见|提示|结论", re.IGNORECASE)
_NO_FINDING = re.compile(
    r"history|indication|request|referr|reason|procedure|patient|name|physician|observer|address"
    r"|identifier|\bdate|病史|申请|临床诊断|姓名|医[生师]",
    re.IGNORECASE,
)
"""The titles of items that say what was known before, or who was involved."""
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"\b(?:{_DAY}[ -](?:of )?{_MONTH}|{_MONTH} {_DAY}|\d\d?-\d\d?),?[ -](?:19|20)\d\d\b"
    r"|\b\d\d?/\d\d?/\d\d\b",
    re.IGNORECASE,
)
_PLACEHOLDERS = {"patient", "test", "anonymous", "anonymized", "unknown", "none"}
_SHORT_SIDE = re.compile(r"\b(?:([RL])E\b|([RL])(?=:))")

Passage = tuple[Eye | None, str]
"""A part of a report, with the eye that its tags give it."""


@dataclass(frozen=True, repr=False)
class People:
    """The patient and the staff whom a study's tags name."""

    patient: tuple[str, ...]
    """The parts of the patient's name."""
    names: tuple[str, ...]
    """Everyone's, in each order that a report may have them."""
    numbers: tuple[str, ...]

    @classmethod
    def of(cls, file: Dataset) -> "People":
        values = (element.value for element in file.iterall() if element.VR == "PN")
        every = [n for v in values if v for n in ([v] if isinstance(v, PersonName) else v)]
        names = {form for name in every for parts in _parts(name) for form in _forms(parts)}
        own = [part for parts in _parts(file.get("PatientName") or "") for part in parts]
        tags = "PatientID", "OtherPatientIDs", "AccessionNumber", "PatientBirthDate"
        numbers = [number for tag in tags if len(number := tag_text(file, tag)) > 3]
        return cls(tuple(own), tuple(sorted(names, key=len, reverse=True)), tuple(numbers))

    def removed_from(self, text: str) -> str:
        """A text that names nobody is returned as it is."""
        cleaned = plain = normalise(text)
        cleaned = "\n".join(printed.FOOTER.split(line)[0] for line in cleaned.split("\n"))
        for number in self.numbers:
            cleaned = re.sub(rf"(?i)(?<![a-z\d]){re.escape(number)}(?![a-z\d])", " 00000 ", cleaned)
        for part in self.patient:
            titled = rf"\b(?:Mrs?|Ms|Miss)\.? {re.escape(part)}\b|{re.escape(part)}(?:先生|女士)"
            cleaned = re.sub(titled, " ", cleaned, flags=re.IGNORECASE)
        cleaned = Identity(self.names).remove(_DATE.sub(" ", cleaned))
        if self.show_in(cleaned):
            raise InputError(f"Part of the patient's name remains in its report. {BY_TABLE}")
        if cleaned == plain:
            return text.strip()
        lines = (" ".join(line.split()).lstrip(",.;: ") for line in cleaned.splitlines())
        return "\n".join(line for line in lines if re.search(r"\w", line))

    def show_in(self, text: str) -> bool:
        """Mr White may have white spots, so a Latin name counts only with its capital."""
        pieces = [f"(?i:(?<![a-z]){re.escape(name)}(?![a-z]))" for name in self.names]
        pieces += (f"(?i:{re.escape(number)})" for number in self.numbers)
        for part in self.patient:
            pieces += re.findall(f"(?=({HAN.pattern}{{2}}))", part)
            words = [] if HAN.search(part) else re.findall(r"[^\W\d]{3,}", part)
            pieces += (rf"\b(?:{word.capitalize()}|{word.upper()})\b" for word in words)
        return bool(pieces and re.search("|".join(pieces), normalise(text)))


def _parts(name: PersonName | str) -> Iterator[list[str]]:
    """Family, given and middle name, in each script that it is written in."""
    for script in normalise(str(name)).split("="):
        parts = [part.strip() for part in script.split("^")[:3]]
        yield [part for part in parts if part and part.lower() not in _PLACEHOLDERS]


def _forms(parts: Sequence[str]) -> set[str]:
    if len(parts) < 2:  # one word alone may be an ordinary one
        return {p for p in parts if " " in p or (len(p) > 1 and HAN.search(p))}
    family, given = parts[:2]
    orders = {(family, given), (given, family), tuple(parts), (*parts[1:], family)}
    return {joint.join(order) for order in orders for joint in ("", " ", ", ", "^")}


class DicomReport(Section):
    """One instance that reports on a study. It names nobody."""

    uid: str
    passages: list[Passage]
    is_structured: bool
    is_verified: bool = False
    replaces: list[str] = Field(default_factory=list)


def report_in(file: Dataset) -> DicomReport | None:
    """None for one without text, such as a scanner's list of measurements."""
    eye = None
    with suppress(InputError):
        eye = parse_eye(tag_text(file, "ImageLaterality") or tag_text(file, "Laterality"))
    people, kind = People.of(file), file.get("SOPClassUID")
    if is_structured := " SR " in getattr(kind, "name", ""):
        passages = [] if _is_measurements(file) else list(_passages(file, eye))
        _check_characters(file, "".join(text for _, text in passages))
    elif kind == uid.EncapsulatedPDFStorage:
        passages = [(eye, _pdf_text(file.EncapsulatedDocument, people))]
    else:
        return None
    if sum(len(text) for _, text in passages) > MAX_REPORT_CHARACTERS:
        raise InputError(f"The report exceeds {MAX_REPORT_CHARACTERS:,} characters. {BY_TABLE}")
    cleaned = [(eye, people.removed_from(text)) for eye, text in passages]
    if not (cleaned := [(eye, text) for eye, text in cleaned if text]):
        return None
    earlier = (e for item in file.get("PredecessorDocumentsSequence") or () for e in item.iterall())
    return DicomReport(
        uid=tag_text(file, "SOPInstanceUID"),
        passages=cleaned,
        is_structured=is_structured,
        is_verified=file.get("VerificationFlag") == "VERIFIED",
        replaces=[str(e.value) for e in earlier if e.keyword == "ReferencedSOPInstanceUID"],
    )


def _title(item: Dataset) -> str:
    return " ".join(str(c.get("CodeMeaning")) for c in item.get("ConceptNameCodeSequence", ()))


def _is_measurements(file: Dataset) -> bool:
    """A scanner's own list, whose texts are only labels and comments."""
    items = [i for e in file.iterall() if e.keyword == "ContentSequence" for i in e.value]
    texts = (item for item in items if item.get("ValueType") == "TEXT")
    if file.get("VerificationFlag") == "VERIFIED" or any(map(_FINDING.search, map(_title, texts))):
        return False
    return any(item.get("ValueType") == "NUM" for item in items)


def _passages(parent: Dataset, eye: Eye | None) -> Iterator[Passage]:
    """The texts that an item contains. Its context, such as who wrote it, is passed over."""
    for item in parent.get("ContentSequence") or ():
        title = _title(item)
        is_background = _NO_FINDING.search(title) and not _FINDING.search(title)
        if is_background or item.get("RelationshipType", "CONTAINS") != "CONTAINS":
            continue
        titled = {side for match in REMOVABLE_SIDE.finditer(title) for side in sides_of(match)}
        own = _coded_side(item) or (titled.pop() if len(titled) == 1 else eye)
        if item.get("ValueType") == "TEXT":
            yield own, tag_text(item, "TextValue").replace("\r\n", "\n")
        yield from _passages(item, own)


def _coded_side(parent: Dataset) -> Eye | None:
    for item in parent.get("ContentSequence") or ():
        if item.get("RelationshipType") == "HAS CONCEPT MOD":
            names, values = (item.get(f"Concept{n}CodeSequence") or () for n in ("Name", ""))
            if any(name.get("CodeValue") in LATERALITY_CODES for name in names) and values:
                return _SIDE_CODES.get(values[0].get("CodeValue"))
            if eye := _coded_side(item):  # a finding site may have the laterality
                return eye
    return None


def _check_characters(file: Dataset, text: str) -> None:
    undeclared = not file.get("SpecificCharacterSet") and not text.isascii()
    if undeclared or re.search(r"\ufffd|\?{4}", text):
        raise InputError(
            f"The report's characters were lost, as its Specific Character Set is wrong. {BY_TABLE}"
        )


def _pdf_text(content: bytes, people: People) -> str:
    """What stands under its headings. A page without any must hold nothing but findings."""
    lines = pdf_lines(content, read_lines if has_ocr() else None)
    sections = printed.sections_of([n._replace(text=printed.plain_line(n.text)) for n in lines])
    text = "\n".join(text for _, text in sections.texts if text)
    if not text:
        raise InputError(f"No text was found in the PDF. {BY_TABLE}")
    doubts = set(sections.doubts)
    if not names_each_eye(text):
        doubts.discard(printed.UNCLEAR_BREAK)
    sentences = re.findall(r"[^\n.。]*\w[^\n.。]*", people.removed_from(text))
    if all(map(printed.CLINICAL.search, sentences)):
        doubts.discard(printed.NO_HEADING)
    if doubts:
        raise InputError(f"The PDF's text is in doubt. {' '.join(sorted(doubts))} {BY_TABLE}")
    return text


def texts_by_eye(reports: Sequence[DicomReport], eyes: Collection[Eye]) -> dict[Eye, str]:
    """For those of a study's `eyes` that have a report. An amendment replaces what it names."""
    replaced = {earlier for report in reports for earlier in report.replaces}
    standing = [report for report in reports if report.uid not in replaced]
    ranks = [(report.is_structured, report.is_verified) for report in standing]
    best = [report for report, rank in zip(standing, ranks, strict=True) if rank == max(ranks)]
    texts: dict[Eye, str] = {}
    for report in best:
        for eye, text in divided(report.passages, eyes).items():
            if texts.setdefault(eye, text) != text:
                raise InputError(f"It has several reports, and none replaces the rest. {BY_TABLE}")
    if best and not texts:
        raise InputError("Its report is about the other eye than its images. Correct either.")
    return texts


def divided(passages: Sequence[Passage], eyes: Collection[Eye]) -> dict[Eye, str]:
    unsided = _by_eye("\n".join(text for eye, text in passages if not eye), eyes)
    texts = {
        eye: [*(text for side, text in passages if side == eye), unsided.get(eye, "")]
        for eye in eyes
    }
    return {eye: text for eye, parts in texts.items() if (text := "\n".join(parts).strip())}


def _by_eye(text: str, eyes: Collection[Eye]) -> dict[Eye, str]:
    """Only a text that tells the eyes apart is cut up, by the rules of `dataset build`."""
    plain = "\n".join(map(printed.plain_line, text.splitlines()))
    plain = _SHORT_SIDE.sub(lambda side: "OD" if side[0][0] == "R" else "OS", plain)
    named = {sides_of(match) for match in REMOVABLE_SIDE.finditer(plain)}
    if len(named) < 2 and not names_each_eye(text):
        return {eye: text for eye in eyes if eye in next(iter(named), BOTH)}
    parts = printed.divide(plain, description=True)
    if parts.doubts:
        raise InputError(f"It is unclear which eye a part of its report is about. {BY_TABLE}")
    comma, stop = ("，", "。") if HAN.search(text) else (", ", ". ")
    sentences = {eye: map(comma.join, parts.sentences[eye]) for eye in eyes}
    return {eye: "".join(s[0].upper() + s[1:] + stop for s in sentences[eye]) for eye in eyes}
