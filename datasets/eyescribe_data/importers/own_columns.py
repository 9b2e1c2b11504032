"""The user's own columns, such as age or device: which are kept, and as what type.

They are for grouping records and as truth. Whatever could name a patient is kept only on request.
"""

import math
import re
from collections.abc import Mapping, Sequence

from eyescribe_data.errors import shortened
from eyescribe_data.fields import is_blank
from eyescribe_data.record import Cell
from eyescribe_data.text import normalise

FEW_VALUES = 30
"""A text column with no more values than this can be a grouping, however short the table is."""
LONG_TEXT = 40
"""Characters. Cells that are longer on average hold sentences."""

# For header keys, and then for cells.
_PERSONAL = {
    "a name": r"name|initials|(?:^|_)(?:author|doctor|physician|clinician|operator|kin)(?:_|$)"
    r"|guardian|signed|_by$|姓|名字|医[生师]|联系人|家属",
    "a birth date": r"birth|born|(?:^|_)d_?o_?b(?:_|$)|出生|生日",
    "a phone number": r"phone|mobile|(?:^|_)(?:tel|cell|fax|contact)(?:_|$)|电话|手机|联系",
    "an address": r"address|e_?mail|post_?code|postal|zip|street|住址|地址|邮[编箱]",
    "an identifier": r"(?:^|_)(?:mrn|ssn|nhs|uhid|emr|ehr|id|uid|no|number)$|accession|passport"
    r"|(?:patient|subject|record)id$|号码?$|身份证",
}
_OF_A_THING = re.compile(
    r"device|camera|scanner|machine|model|site|hospital_name|clinic_name|cent(?:re|er)|disease"
    r"|diagnos|drug|class|label|设备|型号|机型|医院|(?:birth|gestation\w*)_?(?:weight|age)|体重"
    r"|cell_(?:count|density)"
)
_OF_THE_VISIT = re.compile(r"exam|visit|scan|study|report|imag|acqui|surg|检查|就诊|报告|手术")
_DATE = re.compile(
    r"(?:\d{4}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/. ](?:\d\d?|[A-Za-z]{3,9})[-/. ]\d{2,4}"
    r"|[A-Za-z]{3,9} \d\d?, \d{4})\b.*|\d{4}年.+|(?:19|20)\d\d[01]\d[0-3]\d"
)
_DIGITS = re.compile(r"[+(]?(?:\d[-() ]{0,2}){7,}X?")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+")
_PERSON = re.compile(r"[A-Z][\w'.-]*(?:,? [A-Z][\w'.-]*){1,3}|[\u4e00-\u9fff]{2,3}")
_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)?(?:[.,]\d+)?(?<=\d)(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:[,. ]\d{3})+")

_YES = {"1", "1.0", "yes", "y", "true", "present", "positive", "x", "是", "有", "阳性"}
_NO = {"0", "0.0", "no", "n", "false", "absent", "negative", "否", "无", "阴性"}


def reason_to_leave_out(key: str, cells: Sequence[str]) -> str | None:
    """What a column looks like, if it is not to be kept unasked."""
    filled = [normalise(cell) for cell in cells if not is_blank(cell)]
    if filled and all(yes_or_no(cell) is not None for cell in filled):
        return None
    for kind, header in _PERSONAL.items():
        if re.search(header, key) and not _OF_A_THING.search(key):
            return kind

    def mostly(pattern: re.Pattern[str]) -> bool:
        return 2 * sum(bool(pattern.fullmatch(cell[:200])) for cell in filled) > len(filled)

    if mostly(_DATE):
        return None if _OF_THE_VISIT.search(key) else "a birth date"
    if mostly(_DIGITS):
        return "a phone number or an identifier"
    if mostly(_EMAIL):
        return "an address"
    if _is_numeric(filled):
        return None
    different = len(set(filled))
    if is_prose(filled) or different > max(FEW_VALUES, len(filled) / 4):
        return "free text"
    # A patient's name is in a row or two, and a device's in many.
    is_name = mostly(_PERSON) and different > max(3, len(filled) / 4)
    return "a name" if is_name and not _OF_A_THING.search(key) else None


def is_prose(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    # A Chinese character, of three bytes, says about as much as three letters.
    return sum(len(cell.encode()) for cell in filled) > LONG_TEXT * len(filled)


def _is_numeric(cells: Sequence[str]) -> bool:
    """A code with a leading zero, such as 007, is text."""
    return all(_number(cell) is not None for cell in cells if not is_blank(cell))


def column_types(columns: Mapping[str, Sequence[str]]) -> tuple[dict[str, bool], list[str]]:
    """Whether each holds numbers, and a warning for each that only nearly does."""
    every = (cell for cells in columns.values() for cell in cells)
    decimal_commas = any(re.fullmatch(r"\d+,\d\d?", cell) for cell in every)
    numeric, warnings = {}, []
    for name, cells in columns.items():
        filled = [cell for cell in cells if not is_blank(cell)]
        unclear = [
            cell
            for cell in filled
            if _number(cell) is None or (decimal_commas and _THOUSANDS.fullmatch(cell))
        ]
        numeric[name] = not unclear
        nearly = 2 * len(unclear) <= len(filled) or all(map(_THOUSANDS.fullmatch, unclear))
        if unclear and nearly and not re.fullmatch(r"0\d+", unclear[0]):
            warnings.append(
                f"The column {name} is kept as text, because {shortened(unclear[0])} is no plain "
                "number. To have numbers, write them without words or thousands separators."
            )
    return numeric, warnings


def _number(cell: str) -> float | None:
    text = normalise(cell)
    if len(text) > LONG_TEXT or not _NUMBER.fullmatch(text):
        return None
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):  # a thousand and more, or one and a bit
        return None
    return number if math.isfinite(number := float(text.replace(",", "."))) else None


def typed(name: str, cell: str, numeric: bool) -> Cell | None:
    """None for a gap. In a column of words, "none" is a word."""
    if not cell or (is_blank(cell) and (numeric or cell.lower() != "none")):
        return None
    number = _number(cell) if numeric else None
    return Cell(name=name, number=number, text=cell if number is None else None)


def yes_or_no(value: str | float) -> bool | None:
    text = normalise(str(value)).strip().lower()
    return True if text in _YES else False if text in _NO else None
