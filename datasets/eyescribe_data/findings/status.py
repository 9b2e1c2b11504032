"""Whether a sentence affirms, doubts or denies a finding, or puts it in the past.

The rules read a sentence's outline: its lower-cased text, with § for each finding and ¤ for each
side. A cue within a finding's own wording, such as the 无 of 无回声结节, is therefore never seen.
A cue after the finding decides first. Otherwise the nearest cue before it does, if it reaches.
"""

import re
from typing import Literal

from eyescribe_data.text import HAN

Status = Literal["present", "doubt", "absent", "past"]
FINDING, SIDE = "§", "¤"
REACH = 300
"""In characters. No cue reaches farther, which also bounds the work for a very long sentence."""


def _words(alternatives: str) -> str:
    return rf"(?<![a-z])(?:{alternatives})(?![a-z])"


_SEEN = (
    "seen|present|found|detected|observed|noted|identified|evident|visible|visuali[sz]ed"
    "|appreciated|demonstrated|apparent|confirmed"
)
_ADVERBS = r"\w+ly|yet|now|all|both|also|since|again|still"
_ADVERB = f"(?:(?:{_ADVERBS}) )*"
_UNCERTAIN = (
    rf"(?:not|cannot|can't|unable to|difficult to|hard to|to) (?:be )?{_ADVERB}(?:be )?"
    r"(?:ruled? out|excluded?)"
)
_CHANGE = (
    "change[sd]?|increase|decrease|progression|improvement|worsening|resolution|regression|growth"
    "|reduction|enlargement|extension|clearing|difference|view|visuali[sz]ation|doubt|treatment"
    "|response|details?|reflex|light perception"
)
_CHINESE_CHANGE = (
    "变化|改变|好转|改善|进展|加重|减轻|吸收|消退|增大|扩大|缩小|增多|减少|诱因|法|回声|灌注|光感"
    "|痛|赤光|症状|论"
)
_PLANNED = _words(
    r"plan\w*|schedul\w+|recommend\w*|advis\w+|awaiting|listed|booked|needs?|requir\w+|refer\w*"
    r"|consider|candidate|will|before|prior to|pre ?op\w*"
)
_PLANNED += "|建议|拟|择期|准备|必要时"

_RELATIVE = (
    r"(?:(?:[mp]aternal|great|half|older|younger) )*"
    r"(?:(?:grand)?(?:mother|father|parent|son|daughter)|grand[mp]a|sister|brother|sibling|aunt"
    r"|uncle|cousin|niece|nephew|mom|mum|dad|relative|family member|[mp]g[mf])s?"
)
_CHINESE_RELATIVE = "(?:外?祖?[父母]亲?|[姐妹哥弟]{2}|[姑姨舅叔]{1,2}|[爷奶]{2}|家人|亲属)"

# Cues before a finding. Of two that begin at one place, the earlier kind wins.
_BEFORE = {
    "false": _words(
        rf"(?:no|without|w/o) (?:\w+ ){{0,2}}(?:{_CHANGE})|not only"
        r"|if(?= (?:the|this|his|her) (?:\w+ )?§)"
    )
    + f"|(?:未见|无|没有)(?:明显|显著)?(?:{_CHINESE_CHANGE})(?!的§)",
    "doubt": _words(
        rf"{_UNCERTAIN}|rule out|r/o|possibl[ey]|possibility|poss|probabl[ey]|likely"
        r"|suspect(?:ed)?|suspicio(?:us|n)|questionable|query|presumed|concern(?:ing)? for"
        r"|equivocal|versus|vs|(?:may|might|could)(?! not| lead| develop| cause| progress)"
        r"|(?:evaluate|assess) for|differential"
        r"|consider\w+|(?:unclear|uncertain|unsure|not sure|to see) (?:if|whether)(?: there is)?"
    )
    + r"|[不未难以需待请][能以]?(?:完全)?(?:排除|除外)|可疑|疑似|怀疑|疑为?|考虑"
    r"|可能(?!再?(?:出现|发生|导致|引起))|\?(?= ?§)",
    "absent": _words(
        r"no|nothing|without|w/o|nor|neither|nil|neg(?:ative)? for|free of|clear of|absence of"
        r"|absent|lack of|den(?:y|ies|ied)|rul(?:ing|es|ed) out|exclud(?:es|ing)|rather than"
        r"|instead of"
        rf"|(?:not|never|\w+n't|fail(?:s|ed)? to) {_ADVERB}(?:show|demonstrate|reveal|identify|see"
        r"|detect|find|ha(?:ve|d)|suggest|indicate|represent|appreciate|to the extent)\w*"
        r"|not (?:consistent|compatible|associated|typical|suggestive|indicative)"
        r"|not(?= (?:an? )?§)|risk (?:of|for)|prevent\w*|(?:watch|monitor|screen\w*) for"
        r"|family (?:ocular )?(?:history|hx)|fhx?|foh|not (?:qualifying as|meeting criteria for)"
        # A relative who only brought the patient, or who speaks for them, has no finding.
        rf"|(?<!by )(?<!per )(?<!with )(?<!with h[ei][rs] )(?<!by h[ei][rs] )(?<!per h[ei][rs] )"
        rf"{_RELATIVE}(?! (?:reports?|says|states|notes|noticed)\b)(?: (?:who|also|was|were|both))*"
        r"(?: (?:diagnosed |treated )?with| w/)?"
        # What may yet happen is not there.
        r"|(?:if|unless|should(?= an? | any )|in case(?: of)?|in the event (?:of|that))"
        r"(?: there (?:is|are|be))?|risks?(?: \w+){0,3} (?:includ\w+|such as)|warned (?:of|about)"
        r"|(?:discussed|reviewed|explained)(?: the)? (?:warning )?(?:signs|symptoms|precautions)"
        r"|(?:could|can|may|might) (?:lead to|develop|cause|progress to)"
        r"|(?:look|check)(?: out)? for"
    )
    + r"|(?<=§ )over(?= §)"
    + r"|(?:未|没有?)(?:能|再|曾)?(?:见到?|探及|探到|探测到|查见|查及|发现|看到|显示|记录到|检出"
    r"|出现|提示|合并|伴|发生|形成)|没有|无|未达到?|不伴|不考虑|不支持|不存在|不是|并非|而非|否认"
    r"|排除|除外|警惕|预防|谨防|家族史|以防|防止|避免"
    r"|(?:如果?|若|一旦|可能)再?(?:出现|发生|发现|导致|引起)|如有|如果|若有?|一旦"
    + f"|{_CHINESE_RELATIVE}[均也]?(?:患有?|有|因)",
    "past": _words(
        r"history|hx|h/o|pmh|poh|status post|s/p|previous|prior(?! to)|former|underwent|had"
        r"|resolved|repaired|reattached|regressed|closed|healed"
        r"|(?<!partial )(?<!incomplete )(?:resolution|removal|repair|closure) of"
    )
    + "|既往|曾经?|病史(?=:)|已(?:消退|吸收|复位)的",
}
_CUE = re.compile("|".join(f"(?P<{kind}>{cues})" for kind, cues in _BEFORE.items()))

# These begin a new statement, which no earlier cue reaches.
_TURN = re.compile(
    _words(
        r"but|however|although|though|yet|except|apart from|aside from|other than|besides|whereas"
        r"|while|which|because|due to|owing to|secondary to|caused by|obscured by|through|despite"
        r"|now|currently|today|only|just|present(?:s|ing)"
        r"|(?<!consistent )(?<!compatible )(?<!associated )(?<!keeping )with|there (?:is|are)"
    )
    + r"|:|但|而|仅|可见|可探及|伴|合并|继发|提示|现(?!象)|目前|因|由于|系"
)
_SEPARATOR = re.compile(r",|\band\b|&|\+")
_ALTERNATIVE = re.compile(r"\b(?:n?or)\b")
# An item with one of these is a statement of its own: "No tear, dense haemorrhage".
_OWN_STATEMENT = re.compile(
    _words(
        r"is|are|has|shows?|remains?|persist\w*|stable|unchanged|mild\w*|moderate|severe|dense|few"
        r"|some|small|large|trace|early|old|scattered|multiple|extensive|total|partial|complete|an?"
        r"|the|suggest\w+|indicat\w+|consistent|compatible|positive|attached|flat|clear|normal"
        r"|in place|new|recurrent"
    )
    + r"|\(\+|:"
)
_AFFIRMED = re.compile(_words(_SEEN) + f"|{SIDE}")
_CHINESE_LIST = re.compile(r"(?:\w{0,3}§?、)*\w{0,3}§?[及或和与]\w{0,4}§?\w{0,2}")

# Cues after a finding, which may first be followed by its side or its place.
_PLACE = r"(?: ?\(?¤\)?|(?: (?:seen|noted|described))? (?:in|of|on|at|from)(?: [\w¤]+){1,3}?){0,3}"
_VERB = (
    r"(?:,(?=(?: \w+){1,2}$))?[ :=(]*(?:- )?"
    rf"(?:(?:is|are|was|were|has|have|had|been|appears?|seems?|can|be|{_ADVERBS}) )*"
)
_ENDS = r"(?= ?(?:$|[,()¤])| (?:in|on|and|or|but|at)\b)"
_AFTER = {
    "present": r"[ :]*\( ?\++ ?\)"
    rf"|{_VERB}(?:yes|positive|\+ve|persist\w*|recurr?ed"
    r"|(?:partial|part|most|near|large)ly \w+)"
    r"|\w{0,8}(?<![未无见])(?:复发|再发|未复位|未闭合)",
    "doubt": rf" ?\(?\?|{_VERB}(?:{_UNCERTAIN}|suspect(?:ed|s)?|possible|probable|likely|considered"
    r"|questionable|versus|vs)\b"
    r"|[ :(]*(?:待排|待查|待定|待除外|可能(?!性[小不])|可疑|[尚暂]?不能?(?:完全)?(?:排除|除外))",
    "absent": r"[ :]*\( ?- ?\)|[ :]+-(?:ve)? ?(?=$|,)"
    rf"|{_VERB}(?:(?:none|nil|no|neg|negative|absent){_ENDS}|none \w+|ruled out|excluded|unlikely"
    rf"|not {_ADVERB}(?:been )?(?:{_SEEN})|cannot be (?:{_SEEN})|precautions|warnings?|risk)\b"
    r"|: ?no (?:evidence|signs?)\b|[ :-]*neg(?:ative)? (?:hx|history)\b| runs in\b"
    rf"|[ :(-]+(?:in )?(?:(?:his|her|the|an?|both|two) )?{_RELATIVE}(?= ?(?:$|[,()])| and\b)"
    r"|(?:征象?|回声|声像|表现)?[ :(]*[均都皆暂]?(?:阴性|已经?排除|可以?排除|不明显|不存在"
    r"|可能性[小不]|家族史|风险"
    r"|(?:无|否|没有|未(?:见到?|探及|发现|查见|显示|检出))(?:明显|异常)*(?=$|[,()¤、]))",
    "gone": rf"{_VERB}(?:resolved|cleared|(?:re)?absorbed|regressed|repaired|reattached|closed"
    rf"|healed|removed|removal|extracted|explanted|peeled|gone|disappeared"
    rf"|no longer (?:{_SEEN}|open))\b"
    r"|(?:\w{0,4}后)?(?:现|已经?|基本|完全|全部|均)*(?:消退|退行|吸收|消失|复位|闭合|愈合|治愈|取出)"
    r"(?!不|中|缓慢|欠)|未见?复发",
    "past": r" (?:surgery|sx|extraction|operation|repair|peel)\b|[ ,(]*(?:s/p|status post) "
    r"(?:repair|buckle|scleral|surgery|extraction)| in (?:19|20)\d\d| \w+ (?:year|month)s? ago"
    r"|(?:[^\W伴并]|[+§](?=[\w§]*术)){0,12}?(?:术后|术史|手术)|病?史",
}
_FOLLOWING = re.compile(
    _PLACE + "(?:" + "|".join(f"(?P<{kind}>{cues})" for kind, cues in _AFTER.items()) + ")"
)
# The rest of a list that shares its verb: "A, B and C are absent", "A、B均未见".
_ITEM = r"(?:(?!(?:and|or|are|were|have)\b)[a-z§]++(?: (?!and |or ))?){1,3}+"
_SHARED = re.compile(  # The + after a repeat forbids going back, or a long list would take years.
    rf"(?:(?:,? (?:and|or) |, ?|/){_ITEM}){{1,8}}+(?<= )(?=(?:are|were|have)\b)"
    r"|(?: or |/)(?:\w+ )?§|(?:[、及和与或,][^\W及和与或均都皆]{0,4}+§?+){1,8}+(?=[均都皆])"
    r"|(?:[、及和与或]§){1,8}"
)
# As in "(-) RD, +PVD". A dash that begins a sentence is a bullet, unless more follow.
_SIGN_BEFORE = re.compile(r"(?:(?:, ?|^)\([-+]\) ?|, ?[-+]|^\+)$")
_PLAN = re.compile(_PLANNED)
# Advice to the patient, round a finding whose place is the line break.
_WARNED = re.compile(
    r"\b(?:symptoms|signs) of [^\n]*\n[^,]*\b(?:reviewed|discussed|explained)\b"
    r"|\b(?:call|return)\b.* if .*\b(?:may|might|could|can) (?:indicate|mean|signal|be signs?).*\n"
)


def status_at(outline: str, place: int, lasting: bool = False) -> Status:
    """The status of the finding at `place`. A `lasting` one stays after its surgery."""
    before, after = outline[max(0, place - REACH) : place], outline[place + 1 : place + REACH]
    earlier, later = _cue_before(before, after), _cue_after(after)
    if sign := _SIGN_BEFORE.search(before):
        later = "present" if "+" in sign[0] else "absent"
    elif before == "-" and re.match(", ?[-+]", after):
        later = "absent"
    planned = _PLAN.search(before.rpartition(",")[2] + after.partition(",")[0])
    if later in ("present", "absent"):
        return "present" if later == "present" else "absent"
    if (
        earlier == "absent"
        or _WARNED.search(f"{before}\n{after}")
        or (lasting and planned and later != "gone")
    ):
        return "absent"
    if not planned and (later == "gone" or ("past" in (earlier, later) and not lasting)):
        return "past"
    return "doubt" if "doubt" in (earlier, later) else "present"


def _cue_after(after: str) -> str | None:
    shared = _SHARED.match(after)
    cue = _FOLLOWING.match(after) or (shared and _FOLLOWING.match(after, shared.end()))
    return cue.lastgroup if cue else None


def _cue_before(before: str, after: str) -> str | None:
    """A denial outweighs a nearer cue that it governs: "no history of", "nothing suspicious"."""
    nearest = None
    for cue in reversed([*_CUE.finditer(before + FINDING)]):
        if cue.lastgroup == "false":
            continue
        if not _reaches(before[cue.end() :], after, bool(HAN.search(cue[0]))):
            break
        if cue.lastgroup == "absent":
            return "absent"
        nearest = nearest or cue.lastgroup
    return nearest


def _reaches(between: str, after: str, chinese: bool) -> bool:
    """A cue reaches to the end of its clause, and on through a list of bare items."""
    between = between.removeprefix(":")
    if _TURN.search(between):
        return False
    first, *items = _SEPARATOR.split(between)
    if not items:
        return True
    own, *rest = _SEPARATOR.split(_TURN.split(after)[0])
    items[-1] += FINDING + own
    if chinese:  # 、 parts a Chinese list, and a comma mostly ends it
        return bool(_CHINESE_LIST.fullmatch(items[-1])) and len(items) == 1
    if any(len(item.split()) > 7 or _CUE.search(item.partition(FINDING)[0]) for item in items):
        return False
    for item in [items[-1], *rest]:
        if _CUE.search(item.partition(FINDING)[0]):
            break
        if _ALTERNATIVE.search(item):
            return True
    if any(map(_OWN_STATEMENT.search, items)):
        return False
    # "No tear, PVD OS" and "no tear OD, PVD" each make two statements.
    short = len(items) == 1 and between.count(",") == 1
    return not ((short and _AFFIRMED.search(items[0])) or SIDE in first + "".join(items[:-1]))
