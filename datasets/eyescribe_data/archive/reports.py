"""A study's own report, from a structured report or a PDF: without names, and eye by eye."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from pydantic import Field
from pydicom import Dataset, uid

from eyescribe_data.archive.sources import tag_text
from eyescribe_data.building import reports as printed
from eyescribe_data.building.typed_text import pdf_lines
from eyescribe_data.dicom import cut_short
from eyescribe_data.documents import Section
from eyescribe_data.errors import InputError
from eyescribe_data.fields import MAX_REPORT_CHARACTERS, parse_eye
from eyescribe_data.findings.blanks import names_each_eye
from eyescribe_data.findings.sides import BOTH, REMOVABLE_SIDE, sides_of
from eyescribe_data.ocr import has_ocr, read_lines
from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.record import Eye
from eyescribe_data.text import HAN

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
_PLAIN_TITLE = re.compile(
    r"finding|impression|conclusion|result|comment|descri|summary|report|text|diagnos|observation"
    r"|assessment|recommendation|addendum|note|label|所见|提示|结论|描述|诊断|报告|意见|备注",
    re.IGNORECASE,
)
"""A title that says nothing of the eye. Any other is a form's, and stays with its value."""
_DEVICES = re.compile(r"OP\w*|OAM|OCT|IOL|US|AR|KER|LEN|SRF|VA|XC")
"""The modalities of instruments. A PDF that has one was printed by the instrument."""
_SHORT_SIDE = re.compile(r"\b(?:([RL])E\b|([RL])(?=:))")

Passage = tuple[Eye | None, str]
"""A part of a report, with the eye that its tags give it."""


class DicomReport(Section):
    """One instance that reports on a study. It names nobody."""

    uid: str
    passages: list[Passage]
    is_structured: bool
    is_verified: bool = False
    replaces: list[str] = Field(default_factory=list)


def report_in(file: Dataset) -> DicomReport | None:
    """A file's finished clinical report. It is None for a device's list or printout."""
    if file.get("CompletionFlag") == "PARTIAL" or file.get("PreliminaryFlag") == "PRELIMINARY":
        return None
    eye = None
    with suppress(InputError):
        eye = parse_eye(tag_text(file, "ImageLaterality") or tag_text(file, "Laterality"))
    people, kind = Identity.in_tags(file), file.get("SOPClassUID")
    if is_structured := " SR " in getattr(kind, "name", ""):
        if "ContentSequence" not in file:
            raise cut_short("The report")
        passages = [] if _is_measurements(file) else list(_passages(file, eye))
        _check_characters(file, "".join(text for _, text in passages))
    elif kind == uid.EncapsulatedPDFStorage:
        passages = [(eye, _pdf_text(file, people))]
    else:
        return None
    if sum(len(text) for _, text in passages) > MAX_REPORT_CHARACTERS:
        raise InputError(f"The report exceeds {MAX_REPORT_CHARACTERS:,} characters. {BY_TABLE}")
    cleaned = [(eye, _cleaned(text, people)) for eye, text in passages]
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


def _cleaned(text: str, people: Identity) -> str:
    try:
        return people.cleaned(text).strip()
    except InputError as error:
        raise InputError(f"{error} {BY_TABLE}") from None


def _title(item: Dataset) -> str:
    return " ".join(str(c.get("CodeMeaning")) for c in item.get("ConceptNameCodeSequence", ()))


def _is_finding(title: str) -> bool:
    return bool(_FINDING.search(title)) and "site" not in title.lower()


def _is_measurements(file: Dataset) -> bool:
    """A scanner's own list, whose texts are only labels and comments."""
    items = [i for e in file.iterall() if e.keyword == "ContentSequence" for i in e.value]
    texts = (item for item in items if item.get("ValueType") in ("TEXT", "CODE"))
    if file.get("VerificationFlag") == "VERIFIED" or any(map(_is_finding, map(_title, texts))):
        return False
    return any(item.get("ValueType") == "NUM" for item in items)


def _passages(parent: Dataset, eye: Eye | None, subject: str = "") -> Iterator[Passage]:
    """What an item contains, as text. Its context, such as who wrote it, is passed over."""
    for item in parent.get("ContentSequence") or ():
        title = _title(item)
        is_background = _NO_FINDING.search(title) and not _FINDING.search(title)
        if is_background or item.get("RelationshipType", "CONTAINS") != "CONTAINS":
            continue
        titled = {side for match in REMOVABLE_SIDE.finditer(title) for side in sides_of(match)}
        own = _coded_side(item) or (titled.pop() if len(titled) == 1 else eye)
        title = "" if _PLAIN_TITLE.search(title) else REMOVABLE_SIDE.sub("", title).strip(" ,:-()")
        if value := _value(item):
            parts = [title or subject, value, ", ".join(_qualifiers(item))]
            yield own, ": ".join(filter(None, parts))
        yield from _passages(item, own, title or subject)


def _value(item: Dataset) -> str:
    match item.get("ValueType"):
        case "TEXT":
            return tag_text(item, "TextValue").replace("\r\n", "\n")
        case "CODE":
            return " ".join(tag_text(c, "CodeMeaning") for c in item.get("ConceptCodeSequence", ()))
        case "NUM":
            for number in item.get("MeasuredValueSequence") or ():
                codes = number.get("MeasurementUnitsCodeSequence") or ()
                unit = re.sub(
                    r"[][]|^1$|\{.*", "", "".join(tag_text(c, "CodeValue") for c in codes)
                )
                return f"{tag_text(number, 'NumericValue')} {unit}".strip()
    return ""


def _qualifiers(finding: Dataset) -> Iterator[str]:
    """An item's modifiers, such as its severity or that it is absent. Its side is read apart."""
    for item in finding.get("ContentSequence") or ():
        is_own = item.get("RelationshipType") in ("HAS CONCEPT MOD", "HAS PROPERTIES")
        codes = (code.get("CodeValue") for code in item.get("ConceptNameCodeSequence") or ())
        if is_own and {*LATERALITY_CODES}.isdisjoint(codes) and (value := _value(item)):
            yield value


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


def _pdf_text(file: Dataset, people: Identity) -> str:
    """What stands under its headings, or nothing if it is a device's printout.

    A page without any heading must hold nothing but findings.
    """
    is_verified = file.get("VerificationFlag") == "VERIFIED"
    if not is_verified and _DEVICES.fullmatch(tag_text(file, "Modality").upper()):
        return ""
    lines = pdf_lines(file.EncapsulatedDocument, read_lines if has_ocr() else None)
    sections = printed.sections_of([n._replace(text=printed.plain_line(n.text)) for n in lines])
    text = "\n".join(text for _, text in sections.texts if text)
    doubts = set(sections.doubts)
    if not is_verified and printed.NO_HEADING in doubts and _is_measured(text):
        return ""
    if not text:
        raise InputError(f"No text was found in the PDF. {BY_TABLE}")
    if not names_each_eye(text):
        doubts.discard(printed.UNCLEAR_BREAK)
    sentences = re.findall(r"[^\n.。]*\w[^\n.。]*", _cleaned(text, people))
    if all(map(printed.CLINICAL.search, sentences)):
        doubts.discard(printed.NO_HEADING)
    if doubts:
        raise InputError(f"The PDF's text is in doubt. {' '.join(sorted(doubts))} {BY_TABLE}")
    return text


def _is_measured(text: str) -> bool:
    """Whether half of a page's lines are readings, and no sentences."""
    lines = text.splitlines()
    readings = [line for line in lines if re.search(r"\d", line) and not line.endswith((".", "。"))]
    return len(readings) >= max(2, len(lines) / 2)


def texts_by_eye(reports: Sequence[DicomReport], eyes: Collection[Eye]) -> dict[Eye, str]:
    """The report of each of a study's `eyes` that has one. An amendment replaces what it names."""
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
