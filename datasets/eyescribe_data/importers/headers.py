"""The headers that need no spec."""

import re
from collections.abc import Iterable, Mapping, Sequence

from eyescribe_data.blood_flow import ARTERY_NAMES, INDEX_NAMES
from eyescribe_data.errors import InputError
from eyescribe_data.fields import EYE_NAMES
from eyescribe_data.record import Eye
from eyescribe_data.text import normalise

# By field. The first that a file has is taken.
USUAL_HEADERS = {
    "id": ("id", "uid", "record_id", "image_id"),
    "patient_id": ("patient_id", "subject_id", "患者编号", "患者id", "病历号"),
    "number": ("ultrasound_number", "ultrasound_no", "ultrasound_id", "超声号", "检查号"),
    "eye": ("eye", "side", "laterality", "眼别"),
    "image": ("image", "images", "image_path", "image_paths", "图像", "图片"),
    "report": ("report", "finding", "findings", "clinical_description", "报告"),
    "keywords": ("keywords", "keyword", "关键词"),
    "split": ("split", "划分"),
    "lesion_boxes": ("lesion_boxes",),
    **{f"{a}_{i}": (f"{a}_{i}",) for a in ARTERY_NAMES for i in INDEX_NAMES},
}
_OF_THE_ROW = {"id", "patient_id", "number", "eye", "split"}
Usual = dict[tuple[str, Eye | None], list[str]]


def header_key(header: str) -> str:
    """`Patient ID ` and `patient_id` are the same header."""
    return re.sub(r"[\s_()\[\].:-]+", "_", normalise(header).lower()).strip("_")


def usual_columns(keys: Iterable[str]) -> Usual:
    """By field, and by eye for headers such as `left_image`. Only images have several columns."""
    by_name: Usual = {}
    for key in keys:
        name, eye = _without_eye(key)
        name = re.sub(r"^(image|image_path|图像|图片)_?\d{1,2}$", r"\1", flow_field(name) or name)
        by_name.setdefault((name.replace("_", ""), eye), []).append(key)
    found = {}
    for field, names in USUAL_HEADERS.items():
        for eye in [None] if field in _OF_THE_ROW else [None, *EYE_NAMES]:
            for name in names:
                if columns := by_name.get((name.replace("_", ""), eye)):
                    found[field, eye] = columns
                    break
            if (field, None) in found:
                break
    return found


def check_distinct(usual: Usual, used: Iterable[str], headers: Sequence[str]) -> None:
    twice = [key for key in used if headers.count(key) > 1]
    twice += [field for (field, _), keys in usual.items() if keys[1:] and field != "image"]
    if twice:
        raise InputError(f"it has two columns named {twice[0]}. Rename one.")


def flow_field(key: str) -> str | None:
    """`SVp (OA)`, `OA PSV (cm/s)` and `眼动脉PSV` are all oa_psv."""
    for artery, arteries in ARTERY_NAMES.items():
        for index, indices in INDEX_NAMES.items():
            either_way = f"(?:{arteries})_?(?:{indices})|(?:{indices})_?(?:{arteries})"
            if re.fullmatch(f"(?:{either_way})(?:_cm/s)?", key):
                return f"{artery}_{index}"
    return None


def named(key: str, names: Mapping[str, str]) -> str | None:
    """Which artery, or which index, a header or a cell stands for."""
    return next((n for n, way in names.items() if re.fullmatch(f"(?:{way})(?:_cm/s)?", key)), None)


def _without_eye(key: str) -> tuple[str, Eye | None]:
    for eye, names in EYE_NAMES.items():
        latin = "|".join(name for name in names if name.isascii())
        chinese = "|".join(sorted((name for name in names if not name.isascii()), reverse=True))
        side = rf"^(?:{latin})(?:_eye)?_|_(?:{latin})(?:_eye)?$|^(?:{chinese})_?|_?(?:{chinese})$"
        rest, count = re.subn(side, "", key, count=1)
        if count:
            return rest, eye
    return key, None
