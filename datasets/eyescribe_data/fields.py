"""A record's fields as people write them, in a table's cell, a file's name, a flag or a form."""

import json
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from eyescribe_data.errors import InputError, nearest, shortened
from eyescribe_data.privacy.patients import is_placeholder
from eyescribe_data.record import ARTERIES, FLOW_FIELDS, INDICES, Eye, Flow, Split
from eyescribe_data.text import is_blank, normalise

MAX_REPORT_CHARACTERS = 20_000
MAX_KEYWORD_CHARACTERS = 2_000
MAX_ID_CHARACTERS = 250

EYE_NAMES: dict[Eye, set[str]] = {
    # OI, OE and OG are the left eye in Spanish, Portuguese and French.
    "left": {"left", "l", "lt", "le", "os", "oi", "oe", "og", "左", "左眼", "左侧"},
    "right": {"right", "r", "rt", "re", "od", "右", "右眼", "右侧"},
}
_BOTH_EYES = {"both", "bilateral", "ou", "be", "ao", "双", "双眼", "双侧"}
_SPLITS: dict[Split, set[str]] = {
    "train": {"train", "training", "训练", "训练集"},
    "val": {"val", "valid", "validation", "validate", "dev", "验证", "验证集"},
    "test": {"test", "testing", "测试", "测试集"},
}

# Regular expressions, for lower-cased text.
ARTERY_NAMES = {
    "oa": "oa|眼动脉|ophthalmic.?artery",
    "cra": "cra|视网膜中央动脉|central.?retinal.?artery",
    "pca": "s?pca|睫状?后短?动脉|(?:short.?)?posterior.?ciliary.?artery",
}
INDEX_NAMES = {
    "psv": "psv|svp|vmax|vs|收缩期峰值(?:血流)?(?:流速|速度)",
    "edv": "edv|vmin|vd|舒张末期(?:血流)?(?:流速|速度)",
    "ri": "ri|阻力指数",
}
MAX_VELOCITY = 300  # cm/s; the ophthalmic artery's usual peak is about 35
RI_TOLERANCE = 0.02

EYE_DIGITS: dict[Eye, str] = {"left": "1", "right": "2"}


def _plain(text: str) -> str:
    return normalise(text).strip().lower()


def parse_id(text: str) -> str:
    if len(text) > MAX_ID_CHARACTERS:
        raise InputError(f"an id exceeds {MAX_ID_CHARACTERS} characters. Shorten it.", "patient")
    if re.fullmatch(r"\d(?:[.,]\d+)?E\+\d\d", text):
        raise InputError(
            f"a spreadsheet has rounded the id {text}. Format that column as text, "
            "and fill it in again.",
            "patient",
        )
    return normalise(text).strip()


def parse_patient(text: str) -> str | None:
    return None if is_placeholder(text) else parse_id(text)


def parse_eye(text: str) -> Eye | None:
    """The eye that a text names, also as "Left eye", "O.S." or "左眼(OS)"."""
    if is_blank(text):
        return None
    words = set(re.findall(r"[^\W_]+", _plain(text).replace(".", ""))) - {"eye", "eyes"}
    if words and words <= _BOTH_EYES:
        return None
    for eye, spellings in EYE_NAMES.items():
        if words and words <= spellings:
            return eye
    raise InputError(f"{shortened(text)!r} is not an eye. Write left, right, OS or OD.")


def split_named(text: str) -> Split | None:
    return next((split for split, names in _SPLITS.items() if _plain(text) in names), None)


def parse_split(text: str) -> Split:
    if split := split_named(text):
        return split
    raise InputError(f"{shortened(text)!r} is not a split. Write train, val or test.")


def parse_report(text: str) -> str | None:
    if len(text) > MAX_REPORT_CHARACTERS:
        raise InputError(
            f"its report exceeds {MAX_REPORT_CHARACTERS:,} characters. Cut it.", "long_report"
        )
    if re.fullmatch(r"#(?:NAME\?|REF!|VALUE!|N/A)", text):
        raise InputError(f"its report is the spreadsheet error {text}. Fill it in again.")
    return text or None


def parse_keywords(text: str) -> list[str]:
    if len(text) > MAX_KEYWORD_CHARACTERS:
        raise InputError(
            f"The keywords exceed {MAX_KEYWORD_CHARACTERS:,} characters. Give fewer.",
            "long_keywords",
        )
    phrases = (" ".join(phrase.split()) for phrase in re.split("[,;、\n]", _plain(text)))
    return list(dict.fromkeys(filter(None, phrases)))


def parse_readings(readings: Mapping[str, str]) -> Flow | None:
    """All nine values by name, or None if none was measured."""
    flow: Flow = dict.fromkeys(FLOW_FIELDS)
    for name, text in readings.items():
        if name not in flow:
            raise InputError(
                f"Unknown blood-flow value {shortened(name)}. {nearest(name, FLOW_FIELDS)}"
            )
        if is_blank(text):
            continue
        number = _plain(text) if name.endswith("ri") else _plain(text).removesuffix("cm/s")
        try:  # no reading reaches 1,000, so a comma can only be a decimal mark
            value = float(number.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(
                f"{name} is {shortened(text)!r}. Write a number, or leave it empty.",
                "flow_number",
                [name],
            )
        flow[name] = value
    return flow if any(value is not None for value in flow.values()) else None


def parse_flow(text: str) -> Flow | None:
    """Nine values between commas, empty where unmeasured, or a JSON object of some by name."""
    if not text.strip():
        return None
    try:
        if text.lstrip().startswith("{"):
            readings = {name: str(value) for name, value in json.loads(text).items()}
        else:
            readings = dict(zip(FLOW_FIELDS, normalise(text).strip("[] ").split(","), strict=True))
    except (ValueError, RecursionError):
        raise InputError(
            f"Blood flow is nine values between commas ({', '.join(FLOW_FIELDS)}), "
            'or a JSON object such as {"cra_psv": 9.8}.'
        ) from None
    return parse_readings(readings)


def check_flow(flow: Flow, ri_tolerance: float = RI_TOLERANCE) -> None:
    for artery, fault in flow_faults(flow, ri_tolerance).items():
        field = f"{artery}_{fault.split()[0]}"
        raise InputError(f"{artery}_{fault}. Correct it, or leave it empty.", "flow_value", [field])


def usable_flow(readings: Mapping[str, str]) -> tuple[Flow | None, list[str]]:
    """The values that can be right, and why each of the others is left out."""
    flow: Flow = dict.fromkeys(FLOW_FIELDS)
    reasons = []
    for name, text in readings.items():
        try:
            flow[name] = (parse_readings({name: text}) or {}).get(name)
        except InputError as error:
            reasons.append(str(error))
    while True:
        try:
            check_flow(flow)
            return flow if any(value is not None for value in flow.values()) else None, reasons
        except InputError as error:
            flow[error.items[0]] = None
            reasons.append(str(error))


def flow_faults(flow: Flow, ri_tolerance: float = RI_TOLERANCE) -> dict[str, str]:
    """What is impossible in these blood-flow values.

    By artery. A negative EDV is allowed: flow can reverse in diastole, and RI then exceeds 1.
    """
    faults = {}
    for artery in ARTERIES:
        psv, edv, ri = (flow.get(f"{artery}_{index}") for index in INDICES)
        if fault := _fault(psv, edv, ri, ri_tolerance):
            faults[artery] = fault
    return faults


def _fault(psv: float | None, edv: float | None, ri: float | None, tolerance: float) -> str | None:
    if psv is not None and not 0 <= psv <= MAX_VELOCITY:
        return f"psv is {psv:g}, but a peak velocity lies between 0 and {MAX_VELOCITY} cm/s"
    peak = MAX_VELOCITY if psv is None else psv
    if edv is not None and abs(edv) > peak:
        return f"edv is {edv:g}, which is faster than a peak of {peak:g} cm/s"
    if ri is not None and not 0 <= ri <= 2:
        return f"ri is {ri:g}, but a resistance index lies between 0 and 2"
    if psv and edv is not None and ri is not None:
        expected = (psv - edv) / psv
        # The scanner computed RI before the velocities were rounded.
        step = 1 if psv == int(psv) and edv == int(edv) else 0.1
        if abs(ri - expected) > tolerance + step / psv:
            return f"ri is {ri:g}, but (PSV - EDV) / PSV is {expected:.2f}"
    return None


class PaperName(NamedTuple):
    number: str
    eye: Eye
    order: str
    """Empty for an eye's first image."""

    @classmethod
    def of(cls, stem: str) -> "PaperName | None":
        if match := re.fullmatch(r"(.+)_([12])(\d?)", stem):
            return cls(match[1], "left" if match[2] == "1" else "right", match[3])
        return None

    @property
    def of_eye(self) -> "PaperName":
        """The name that all images of this eye share."""
        return self._replace(order="")

    def __str__(self) -> str:
        return f"{self.number}_{EYE_DIGITS[self.eye]}{self.order}"
