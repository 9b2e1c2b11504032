"""Which of a table's columns could identify a patient, and whom a row's cells name."""

import re
from collections.abc import Mapping, Sequence

from eyescribe_data.privacy.deidentify import Identity
from eyescribe_data.privacy.words import is_chinese_name, is_common_name
from eyescribe_data.text import as_number, is_blank, normalise, yes_or_no

FEW_VALUES = 30
"""A text column with no more values than this can be a grouping, however short the table is."""
LONG_TEXT = 40
"""Characters. Cells that are longer on average hold sentences."""

# For header keys, and then for cells.
_PERSONAL = {
    "a name": r"name|initials|(?:^|_)(?:author|doctor|physician|clinician|operator|kin)(?:_|$)"
    r"|guardian|signed|_by$|姓|名字|医[生师]|联系人|家属",
    "a birth date": r"birth|born|b_?day|(?:^|_)d_?o_?b(?:_|$)|出生|生日",
    "a phone number": r"phone|mobile|(?:^|_)(?:tel|cell|fax|contact)(?:_|$)|电话|手机|联系",
    "an address": r"address|e_?mail|post_?code|postal|zip|street|住址|地址|邮[编箱]",
    "an identifier": r"(?:^|_)(?:mrn|ssn|nhs|uhid|emr|ehr|id|uid|no|number)$|accession|passport"
    r"|(?:patient|subject|record)id$|^chart(?:_?(?:num|#).*)?$|(?:case|folder|file|mr)_?(?:num|no|#)|#$|号码?$|身份证",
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
_CODE = re.compile(r"[A-Za-z]{0,4}[-/ ]?\d{5,}(?:\.0)?")
"""A chart number, or a date as a spreadsheet holds it: 18264 is the first day of 1950."""
_MEASURE = re.compile(r"count|density|area|width|height|size|pixel|cost|price|volume|dose|_ms$")
_OF_ANOTHER = re.compile(
    r"author|doctor|physician|clinician|operator|kin|guardian|signed|_by$|refer|surgeon|grader"
    r"|医[生师]|联系人|家属"
)
NAME = "a name"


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
    if mostly(_CODE) and not any(p.search(key) for p in (_OF_A_THING, _OF_THE_VISIT, _MEASURE)):
        return "an identifier or a birth date"
    if all(as_number(cell) is not None for cell in filled):
        return None
    different = len(set(filled))
    if is_prose(filled) or different > max(FEW_VALUES, len(filled) / 4):
        return "free text"
    # A patient's name is in a row or two, and a device's in many.
    is_name = mostly(_PERSON) and different > max(3, len(filled) / 4)
    named = {c for c in filled if is_chinese_name(c) or any(map(is_common_name, c.split()))}
    is_name |= 2 * len(named) > different
    return NAME if is_name and not _OF_A_THING.search(key) else None


def is_prose(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    # A Chinese character, of three bytes, says about as much as three letters.
    return sum(len(cell.encode()) for cell in filled) > LONG_TEXT * len(filled)


def identity_in(cells: Mapping[str, str], kinds: Mapping[str, str]) -> Identity:
    """The people whom a row names. `kinds` is what `reason_to_leave_out` says of its columns."""
    own, others, numbers = list[str](), list[str](), list[str]()
    for key, kind in kinds.items():
        if is_blank(cell := cells.get(key, "")) or kind == "free text":
            continue
        if kind != NAME:
            numbers.append(cell)
        else:
            (others if _OF_ANOTHER.search(key) else own).append(cell)
    # A given name and a surname may each have a column.
    return Identity.of([" ".join(own), *own] if own else (), others, numbers)
