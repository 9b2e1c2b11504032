"""A synthetic hospital export with the truth about it, and how a build of it compares with that.

Its names and numbers are drawn at random, and belong to nobody.
"""

import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from textwrap import wrap
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from eyescribe_data.building.build import Built
from eyescribe_data.errors import InputError
from eyescribe_data.fields import PaperName
from eyescribe_data.phantoms.cases import Finding, Phantom, draw_patient
from eyescribe_data.phantoms.reports import keywords_of, observations_of
from eyescribe_data.phantoms.scans import SIZE, render
from eyescribe_data.record import ARTERIES, FLOW_FIELDS
from eyescribe_data.summaries.pages import chinese_font

FRAME = (640, 480)
PAGE = (1000, 760)
LINE_CHARACTERS = 38

_SURNAMES, _GIVEN = "赵钱孙周吴郑冯陈褚卫蒋沈韩杨", "澜珞岚骁霁瑭翊泓苒砚栩珩"
_SIDES = {"left": "左眼", "right": "右眼"}

GOOD_IOU = 0.7


class Shot(NamedTuple):
    image: Image.Image
    globe: tuple[float, ...]
    """Its true left, top, right and bottom."""


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    if not (file := chinese_font()):
        raise InputError("There is no Chinese font. Install one, such as WenQuanYi Micro Hei.")
    return ImageFont.truetype(file, size)


def scanner_frame(case: Phantom, banner: str, rng: np.random.Generator, shift: float = 0) -> Shot:
    """Globes are about 160 to 260 pixels wide, as in paper 2. `banner` names the patient."""
    scan = render(case, rng, shift)
    side = int(rng.integers(300, 431))
    left, top = int(rng.integers(150, 611 - side)), int(rng.integers(40, 476 - side))
    gain = rng.uniform(0.75, 1.25)
    echoes = scan.image.resize((side, side), Image.Resampling.BICUBIC)
    image = Image.new("RGB", FRAME)
    image.paste(echoes.point(lambda level: min(255, round(level * gain))), (left, top))

    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, FRAME[0], 24), fill=(20, 40, 110))
    draw.text((8, 4), banner, fill="white", font=_font(15))
    draw.text((8, 34), "B  10 MHz\nG  62%\nD  40 mm", fill=(230, 200, 60), font=_font(13))
    for step in range(160):
        draw.line((624, 60 + step, 632, 60 + step), fill=(255 - step * 3 // 2,) * 3)
    for y in range(top, top + side, side // 8):
        draw.line((614, y, 618, y), fill="white")
    corner = (left, top, left, top)
    return Shot(image, tuple(o + e * side / SIZE for o, e in zip(corner, scan.globe, strict=True)))


def colour_flow(shot: Shot, rng: np.random.Generator) -> Image.Image:
    """Vessels behind the globe, in a box."""
    left, _, right, bottom = shot.globe
    middle, draw = (left + right) / 2, ImageDraw.Draw(shot.image)
    draw.rectangle((middle - 50, bottom - 20, middle + 50, bottom + 60), outline=(200, 200, 200))
    for colour in [(220, 30, 20), (30, 70, 230)] * int(rng.integers(1, 3)):
        x, y = middle + rng.uniform(-35, 35), bottom + rng.uniform(0, 35)
        draw.ellipse((x, y, x + rng.uniform(6, 12), y + rng.uniform(10, 22)), fill=colour)
    return shot.image


def doppler_frame(shot: Shot, case: Phantom, artery: str, rng: np.random.Generator) -> Image.Image:
    """With the measurements on its left, and a spectrum below them."""
    image = colour_flow(shot, rng)
    psv, edv, ri = (case.blood_flow[f"{artery}_{index}"] for index in ("psv", "edv", "ri"))
    lines = [artery.upper(), f"{rng.choice(['SVp', 'PSV'])} {psv} cm/s", f"EDV {edv} cm/s"]
    draw, size = ImageDraw.Draw(image), int(rng.integers(11, 16))
    colour = [(255, 255, 255), (120, 230, 120), (230, 200, 60)][rng.integers(3)]
    draw.text((8, 150), "\n".join([*lines, f"RI {ri:.2f}"]), colour, _font(size), spacing=7)
    for x in range(8, 140):
        draw.line((x, 440, x, 428 - 45 * np.exp(-((x % 44) / 12))), fill=(170, 170, 170))
    return image


def report_page(lines: Sequence[str], rng: np.random.Generator) -> Image.Image:
    """Slightly askew, blurred and grainy."""
    image = Image.new("L", PAGE, 245)
    # Lines of the form, which have gaps between their fields, are not wrapped.
    rows = [
        row for line in lines for row in ([line] if "  " in line else wrap(line, LINE_CHARACTERS))
    ]
    ImageDraw.Draw(image).text((60, 40), "\n".join(rows), 20, _font(22), spacing=14)
    image = image.rotate(rng.uniform(-1, 1), Image.Resampling.BICUBIC, fillcolor=245)
    levels = np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.8))))
    return Image.fromarray((levels + rng.normal(0, 6, levels.shape)).clip(0, 255).astype(np.uint8))


def as_jpeg(image: Image.Image, rng: np.random.Generator) -> bytes:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(rng.integers(70, 93)))
    return file.getvalue()


class Person(NamedTuple):
    name: str
    sex: str
    age: str
    number: str
    admission: str
    bed: str
    phone: str
    doctor: str


@dataclass
class Truth:
    people: list[Person] = field(default_factory=list)
    cases: dict[str, Phantom] = field(default_factory=dict)
    """Those with a report, by names such as 1234_1."""
    globes: dict[str, tuple[float, ...]] = field(default_factory=dict)
    """Of the usable frames, by file."""
    unusable: dict[str, str] = field(default_factory=dict)
    """`colour`, `off-centre` or `no report`, by file."""


def write_export(folder: Path, patients: int, seed: int = 0) -> Truth:
    """Of every five patients, one has a typed report and one an off-centre frame."""
    folder.mkdir(parents=True, exist_ok=True)
    truth = Truth()
    for index in range(patients):
        rng = np.random.default_rng([seed, index])
        person, cases = _person(index, rng), draw_patient(rng)
        truth.people.append(person)
        reported = index % 10 != 3
        lines = _report(person, cases, rng)
        if reported and index % 5 == 2:
            (folder / f"{person.number}.txt").write_bytes("\r\n".join(lines).encode())
        elif reported:
            scanned = as_jpeg(report_page(lines, rng), rng)
            (folder / f"{person.number}.jpg").write_bytes(scanned)

        kinds = ["plain"] * int(rng.integers(1, 3)) + ["off-centre"] * (index % 5 == 1)
        kinds += ["colour"] * (index % 5 == 0) + list(ARTERIES)
        for case in cases:
            name = PaperName(person.number, case.eye, "")
            if reported:
                truth.cases[str(name)] = case
            for order, kind in enumerate(kinds):
                file = f"{name}{order or ''}.jpg"
                shift = rng.choice([-1, 1]) * rng.uniform(0.2, 0.3) * (kind == "off-centre")
                banner = f"{person.name}  {person.sex}  {person.age}  ID {person.number}"
                shot = scanner_frame(case, banner, rng, shift)
                if kind in ARTERIES:
                    doppler_frame(shot, case, kind, rng)
                elif kind == "colour":
                    colour_flow(shot, rng)
                (folder / file).write_bytes(as_jpeg(shot.image, rng))
                if not reported:
                    truth.unusable[file] = "no report"
                elif kind == "plain":
                    truth.globes[file] = shot.globe
                else:
                    truth.unusable[file] = "colour" if kind in ARTERIES else kind
    return truth


def _person(index: int, rng: np.random.Generator) -> Person:
    def name() -> str:
        return "".join([rng.choice(list(_SURNAMES)), *rng.choice(list(_GIVEN), rng.integers(1, 3))])

    return Person(
        name=name(),
        sex=str(rng.choice(["男", "女"])),
        age=f"{rng.integers(18, 90)}岁",
        number=f"0{rng.integers(100, 999)}{index:04}",
        admission=str(rng.integers(10**6, 10**7)),
        bed=f"{rng.integers(1, 60)}床",
        phone=f"100{rng.integers(10**7, 10**8)}",  # no mobile number begins with 100
        doctor=name(),
    )


def _report(person: Person, cases: list[Phantom], rng: np.random.Generator) -> list[str]:
    """With sizes, an abbreviation, findings of both eyes, and sometimes identifiers in its text."""
    description = []
    for case in cases:
        text = "".join(observations_of(case, "zh"))
        if Finding.MASS in case.findings:
            size = "×".join(f"{length:.2f}" for length in rng.uniform(1, 9, 3))
            text = text.replace("实性隆起，", f"实性隆起，大小约{size}mm，")
        description.append(f"{_SIDES[case.eye]}：{text}")
    if rng.random() < 0.4:
        description.insert(0, f"患者{person.name}，{person.sex}，{person.age}，{person.bed}。")

    named = [keywords_of(case, "zh") for case in cases]
    shared = [finding for finding in named[0] if len(cases) == 2 and finding in named[1]]
    findings = [
        _SIDES[case.eye] + "，".join(own)
        for case, all_findings in zip(cases, named, strict=True)
        if (own := [finding for finding in all_findings if finding not in shared])
    ]
    findings += [rng.choice(["双眼", ""]) + finding for finding in shared]
    findings = [f"{n}、{text}".replace("玻璃体后脱离", "PVD") for n, text in enumerate(findings, 1)]
    if rng.random() < 0.3:
        findings[-1] += f"（联系电话{person.phone}）"
    return [
        "眼科超声检查报告单（合成数据）",
        f"姓名：{person.name}    性别：{person.sex}    年龄：{person.age}    床号：{person.bed}",
        f"超声号：{person.number}    住院号：{person.admission}    电话：{person.phone}",
        "超声描述：",
        *description,
        "超声提示：",
        *findings,
        f"检查医师：{person.doctor}    检查日期：2018-{rng.integers(1, 13):02}-15",
    ]


def score_build(built: Built, truth: Truth) -> Counter[str]:
    counts: Counter[str] = Counter()
    for case in built.cases:
        for screened in case.frames:
            file, status = screened.frame.file, screened.verdict.status
            if file in truth.unusable:
                counts[f"{truth.unusable[file]} frames {status}"] += 1
            else:
                good = status == "used" and iou(screened.box or (), truth.globes[file]) >= GOOD_IOU
                counts["crops " + ("good" if good else "poor" if status == "used" else status)] += 1
        if not (true := truth.cases.get(str(case.name))):
            continue
        expected = _clauses("".join(observations_of(true, "zh"))) | set(keywords_of(true, "zh"))
        right = "exact" if _clauses(case.text) == expected else "wrong"
        counts[f"texts {right if case.verdict.status == 'used' else case.verdict.status}"] += 1
        held = {reading.artery for reading in case.readings if reading.verdict.status == "held"}
        for name in FLOW_FIELDS:
            if (value := (case.flow or {}).get(name)) is not None:
                counts[f"flow values {'exact' if value == true.blood_flow[name] else 'wrong'}"] += 1
            else:
                counts[
                    f"flow values {'held' if held & {name[:-3].rstrip('_'), None} else 'lost'}"
                ] += 1

    stored = " ".join(f"{e.id} {e.patient_id} {e.report}" for e in built.dataset.entries)
    planted = [value for person in truth.people for value in person]
    counts["identifiers planted"] = len(planted)
    counts["identifiers surviving"] = sum(value in stored for value in planted)
    return counts


def iou(a: Sequence[float], b: Sequence[float]) -> float:
    def area(left: float, top: float, right: float, bottom: float) -> float:
        return max(right - left, 0) * max(bottom - top, 0)

    shared = area(*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:]))
    return shared / (area(*a) + area(*b) - shared)


def _clauses(text: str) -> set[str]:
    return set(re.findall("[^，。]+", text))
