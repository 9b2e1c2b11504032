"""Taking a patient's identity out of a report. All text is NFKC."""

import re
from dataclasses import dataclass

_HAN = r"\u4e00-\u9fff"
_NUMBERED = {
    "patient": "住院号|病历号|病案号|门诊号|mrn"
    "|(?:admission|hospital|record|patient) ?(?:no|number|id)",
    "examination": "超声号|检查号|(?:ultrasound|exam(?:ination)?) ?(?:no|number|id)",
    "other": "床位?号|(?:联系)?(?:电话|手机)号?码?|身份证号?码?"
    "|(?:bed|phone|tel)(?: ?(?:no|number))?",
}
_NEXT_LABEL = f"性 *别|年 *龄|[左右双]眼|[{_HAN}]{{2}}:|" + "|".join(_NUMBERED.values())
_CHARACTER = f"(?:(?!{_NEXT_LABEL})[{_HAN}·])"
_NAME = re.compile(
    # Forms pad a Chinese name of two characters to the width of three.
    rf"(?:(?:患者)?姓 *名 *:?|(?:患者|病人) *:) *({_CHARACTER} {{0,3}}{_CHARACTER}{{0,11}})"
    r"|(?:\b(?:patient(?:'s)?(?: name)?|name)|姓 *名) *: *"
    rf"((?:(?!\b(?:sex|gender|age|dob)\b)[^\W\d{_HAN}]+[,.'-]? ?){{1,5}})",
    re.IGNORECASE,
)
_NUMBER = {
    kind: re.compile(
        rf"(?<![a-z])(?:{labels})[ .:#]*([a-z]{{0,4}}\+?\d[\da-z-]*(?: \d{{3,}})*)床?",
        re.IGNORECASE,
    )
    for kind, labels in _NUMBERED.items()
}
_PERSONAL = re.compile(
    r"性 *别 *:? *[男女]性?|\b(?:sex|gender) *: *\w+"
    r"|(?:年 *龄|\baged?) *:? *\d{1,3} *(?:周?岁|个?月|years?(?: old)?|y\b)?"
    r"|(?:\d{1,3}|[一二三四五六七八九十]{1,3}) *周?岁"
    r"|(?:\ban? )?\b\d{1,3}(?:[ -](?:years?|yrs?)[ -]old| ?y/?o\b)"
    r"|(?:[男女](?!士)性?|\b(?:fe)?male\b|\b(?:wo)?man\b)(?:患者|病人| patient)?"
    r"|\d{1,3} *床"
    r"|(?:19|20)\d\d *[-/.年] *\d\d? *[-/.月] *\d\d?日?|\b\d\d?[/.]\d\d?[/.](?:19|20)\d\d"
    r"|(?<![\d.])[a-z]{0,4}\+?\d(?:[ -]?\d){4,}x?(?![\d.]\d)",  # any long number
    re.IGNORECASE,
)
# Whoever follows these words cannot be told from a finding.
_MENTION = re.compile(
    r"患者|病人|患儿|先生|女士|家属|医[生师]|主任|大夫|教授|姓 *名|@|\d{3}"
    r"|\b(?i:patient|mrs?|ms|miss|dr|doctor|prof)\b|(?<=[a-z,] )[A-Z][a-z]+ [A-Z][a-z]+"
)
# A name without a label shows only by its surname. These are the common ones, but for 于, 常, 方
# and 向, which reports are full of.
_SURNAMED = re.compile(
    "[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林高罗郑梁谢宋唐许韩邓冯曹彭曾肖田董潘袁蔡蒋余杜叶程魏苏吕"
    "丁任卢姚沈钟姜崔谭陆范汪廖石金韦贾夏付邹熊白孟秦邱侯江尹薛闫雷龙史陶贺毛段郝顾龚邵万覃武钱戴"
    f"严莫孔汤康易乔赖文][{_HAN}]"
)
_NO_SURNAME = re.compile(
    "扩张|张力|陈旧|黄[斑白色]|白[内色瞳]|蛋白|周[边围]|[四盘球眶]周|高(?:[度低血眼阻反密]|回声|于)"
    "|[增偏较稍略升中]高|少许|[其残]余|余未|分叶|程度|[过病]程|任何|点钟|范围|金属|结石|病史|[伤术]史"
    "|毛[糙细刺]|睫毛|[前后节]段|严重|[裂瞳]孔|健康|[不容]易"
)


@dataclass(frozen=True)
class Identity:
    names: tuple[str, ...] = ()
    patient_number: str | None = None
    examination_number: str | None = None
    numbers: tuple[str, ...] = ()

    @classmethod
    def of(cls, text: str) -> "Identity":
        names = (_unpadded(match[1] or match[2]) for match in _NAME.finditer(text))
        numbers = {kind: pattern.findall(text) for kind, pattern in _NUMBER.items()}
        return cls(
            tuple(dict.fromkeys(names)),
            next(iter(numbers["patient"]), None),
            next(iter(numbers["examination"]), None),
            tuple(number for found in numbers.values() for number in found),
        )

    def remove(self, text: str) -> str:
        text = _NAME.sub(" ", text)
        for pattern in _NUMBER.values():
            text = pattern.sub(" ", text)
        for name in self.names:
            if len(name) > 1:
                whole = rf"(?<![a-z]){re.escape(name)}(?![a-z])"
                titled = (
                    rf"(?:患者|病人|患儿|\b(?:patient|mrs?|ms)\.? )?{whole}(?:先生|女士|'s)?的?"
                )
                text = re.sub(titled, " ", text, flags=re.IGNORECASE)
        return re.sub(r"\([ ,;]*\)", "", _PERSONAL.sub(" ", text))

    def shows_in(self, text: str) -> bool:
        """Even in part, as a misread or shortened name would."""
        pieces = [re.escape(number) for number in self.numbers if len(number) > 3]
        for name in self.names:
            pieces += [rf"\b{word}\b" for word in re.findall("[A-Za-z]{2,}", name)]
            pieces += re.findall(rf"(?=([{_HAN}]{{2}}))", name)
        return bool(pieces and re.search("|".join(pieces), text, re.IGNORECASE))

    def doubt(self, text: str) -> str | None:
        """About text that has been through `remove`."""
        if self.shows_in(text):
            return "Part of the patient's name or number remains in it."
        match = _MENTION.search(text) or _SURNAMED.search(_NO_SURNAME.sub(" ", text))
        return f"It may identify someone, at {match[0]!r}." if match else None


def _unpadded(name: str) -> str:
    return re.sub(rf"(?<=[{_HAN}]) +", "", name).strip(" ,.")
