"""A synthetic hospital export, with the truth about it, for testing `dataset build`.

Its names and numbers are drawn at random, and belong to nobody.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from eyescribe_data.paper_names import PaperName
from eyescribe_data.phantoms import screens
from eyescribe_data.phantoms.cases import Case, Finding, draw_patient
from eyescribe_data.phantoms.reports import keywords_of, observations_of
from eyescribe_data.record import ARTERIES

_SURNAMES, _GIVEN = "赵钱孙周吴郑冯陈褚卫蒋沈韩杨", "澜珞岚骁霁瑭翊泓苒砚栩珩"
_SIDES = {"left": "左眼", "right": "右眼"}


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
    cases: dict[str, Case] = field(default_factory=dict)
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
            scanned = screens.as_jpeg(screens.page(lines, rng), rng)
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
                shot = screens.frame(case, banner, rng, shift)
                if kind in ARTERIES:
                    screens.doppler(shot, case, kind, rng)
                elif kind == "colour":
                    screens.colour_flow(shot, rng)
                (folder / file).write_bytes(screens.as_jpeg(shot.image, rng))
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


def _report(person: Person, cases: list[Case], rng: np.random.Generator) -> list[str]:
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
