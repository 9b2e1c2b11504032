"""A synthetic case in words. The phrases are model-written, not taken from any clinic."""

from eyescribe_data.phantoms.cases import Finding, Phantom
from eyescribe_data.text import Language

# Each entry has one wording per style.
_OBSERVED: dict[Language, dict[Finding, tuple[str, str]]] = {
    "en": {
        Finding.MILD_OPACITY: (
            "A few faint dots float in the vitreous, mobility (+).",
            "A few faint echoes drift in the vitreous, mobility (+).",
        ),
        Finding.OPACITY: (
            "Many flocculent echoes are scattered through the cavity, aftermovement (+).",
            "Many clumped echoes are scattered through the cavity, aftermovement (+).",
        ),
        Finding.HAEMORRHAGE: (
            "A dense cloud of fine echoes fills much of the globe, aftermovement (++).",
            "A dense cloud of fine dots fills most of the globe, aftermovement (++).",
        ),
        Finding.PVD: (
            "A thin undulating membrane lies free of the optic disc, blood signal (-).",
            "A thin wavy membrane lies clear of the optic disc, blood signal (-).",
        ),
        Finding.DETACHMENT: (
            "A thick bright V-shaped band is tethered at the disc, blood signal (+).",
            "A thick bright V-shaped band is anchored at the disc, blood signal (+).",
        ),
        Finding.STAPHYLOMA: (
            "The posterior pole bulges backward and the axis is long.",
            "The posterior pole bows outward and the axis is long.",
        ),
        Finding.MASS: (
            "A solid dome of medium reflectivity rises from the wall.",
            "A solid dome of medium reflectivity projects from the wall.",
        ),
        Finding.LOW_FLOW: (
            "Central retinal artery flow is slow.",
            "Central retinal artery flow is reduced.",
        ),
    },
    "zh": {
        Finding.MILD_OPACITY: (
            "玻璃体内见少量点状弱回声，动度(+)。",
            "玻璃体内探及少量点状弱回声，动度(+)。",
        ),
        Finding.OPACITY: (
            "球内见较多絮状及团状回声，散在分布，后运动(+)。",
            "球内探及较多絮状及团状回声，散在分布，后运动(+)。",
        ),
        Finding.HAEMORRHAGE: (
            "玻璃体腔大部充满密集细小光点，呈云雾状，后运动(++)。",
            "玻璃体腔大部可见密集细小光点，呈云雾状，后运动(++)。",
        ),
        Finding.PVD: (
            "后部见纤细波浪形膜状回声，不与视盘相连，血流信号(-)。",
            "后部见纤细波浪形膜状回声，未与视盘相连，血流信号(-)。",
        ),
        Finding.DETACHMENT: (
            "可见V形粗带状强回声，尖端连于视盘，血流信号(+)。",
            "探及V形粗带状强回声，尖端连于视盘，血流信号(+)。",
        ),
        Finding.STAPHYLOMA: (
            "后极部球壁向后膨隆，眼轴延长。",
            "后极部球壁向后凹陷，眼轴延长。",
        ),
        Finding.MASS: (
            "球壁见半球形实性隆起，内为中等回声。",
            "球壁探及半球形实性隆起，内为中等回声。",
        ),
        Finding.LOW_FLOW: ("视网膜中央动脉流速减低。", "视网膜中央动脉流速减慢。"),
    },
}
_CLEAR = {
    "en": ("The vitreous is clear.", "The vitreous is anechoic."),
    "zh": ("玻璃体透声好。", "玻璃体透声良好。"),
}
_CHINESE_NAMES = {
    Finding.MILD_OPACITY: "玻璃体轻度混浊",
    Finding.OPACITY: "玻璃体混浊",
    Finding.HAEMORRHAGE: "玻璃体积血",
    Finding.PVD: "玻璃体后脱离",
    Finding.DETACHMENT: "视网膜脱离",
    Finding.STAPHYLOMA: "后巩膜葡萄肿",
    Finding.MASS: "脉络膜占位",
    Finding.LOW_FLOW: "视网膜动脉供血不足",
}
_VITREOUS = {Finding.MILD_OPACITY, Finding.OPACITY, Finding.HAEMORRHAGE}

DICTIONARY: dict[Language, tuple[str, ...]] = {
    "en": (),
    "zh": (
        *_CHINESE_NAMES.values(),
        *("玻璃体", "玻璃体腔", "弱回声", "强回声", "动度", "后运动", "球壁", "视盘", "后极部"),
        *("血流信号", "视网膜中央动脉", "探及", "透声", "眼轴", "实性", "膜状", "V形"),
    ),
}


def keywords_of(case: Phantom, language: Language) -> list[str]:
    if language == "zh":
        return [_CHINESE_NAMES[finding] for finding in case.findings] or ["未见明显异常"]
    return [finding.value for finding in case.findings] or ["no abnormality"]


def observations_of(case: Phantom, language: Language) -> list[str]:
    sentences = [_OBSERVED[language][finding][case.style] for finding in case.findings]
    if _VITREOUS.isdisjoint(case.findings):
        sentences.insert(0, _CLEAR[language][case.style])
    return sentences


def report_of(case: Phantom, language: Language) -> str:
    sentences, impression = observations_of(case, language), keywords_of(case, language)
    if language == "zh":
        side = "左眼" if case.eye == "left" else "右眼"
        return f"{side}：{''.join(sentences)}提示：{'，'.join(impression)}。"
    return f"{case.eye.title()} eye. {' '.join(sentences)} Impression: {', '.join(impression)}."
