"""The words by which a name is told from clinical text. The lists are model-labelled."""

import re
from functools import cache
from pathlib import Path

from eyescribe_data.documents import read_yaml
from eyescribe_data.text import HAN


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_GIVEN_NAMES = _set(
    """aaron abdul adam ahmed aisha alan albert alex alexander ali alice amanda amir amy ana andrea
    andrew angela ann anna anne anthony antonio arthur ashley barbara ben betty bob brenda brian
    bruce carl carlos carmen carol caroline catherine charles charlotte chris christine christopher
    claire daniel david deborah dennis diana diane donald donna dorothy douglas edward elena
    elizabeth ellen emily emma eric eva fatima fiona frances francis frank fred gary george gloria
    gregory hannah hans harold harry hassan heather helen henry ian ibrahim irene isabel ivan jack
    jacob james jane janet jason jean jeffrey jennifer jessica jim joan joe john jonathan jose
    joseph joshua joyce juan judith julia julie karen kate katherine kathleen keith kelly kenneth
    kevin laura lawrence linda lisa louis lucy luis margaret maria marie martha martin mary matthew
    melissa michael michelle mike mohamed mohammed muhammad nancy nicholas nicole oliver olivia omar
    pamela patricia patrick paul pedro peter philip pierre priya rachel rahul raj ralph raymond
    rebecca richard robert roger ronald ruth sam samuel sandra sara sarah scott sharon shirley simon
    sofia sophie stephanie stephen steven susan teresa thomas timothy tom victoria virginia walter
    william xiaoming yusuf"""
)
_SURNAMES = _set(
    """adams allen anderson baker campbell carter chen clark davies davis doe evans garcia gonzalez
    harris hernandez huang jackson johnson jones khan kim kumar lee lewis liu lopez martinez miller
    mitchell moore muller müller nguyen patel roberts robinson rodriguez schmidt singh smith taylor
    thompson walker wang williams wilson wright yang zhang zhao zhou"""
)
COMMON_NAMES = sorted(_GIVEN_NAMES | _SURNAMES)
_ALSO_NAMES = _set(
    """best black blue bright brown cherry clear close cone cotton dark day deep dot early fair far
    field fields fine flame floor fold free full gold golden good grade gray green grey hard high
    hill iris king lace lake lamp lane large lax light little long low march mark marks may more new
    north pale pearl pink place post power rate ray read red rich ring rod rose round salmon salt
    see sharp sheen short silver small soft south star stone strong tan wall water way weeks well
    wells west white will wool young"""
)
"""Ordinary words that people are called too."""
_EPONYMS = _set(
    """adie amsler axenfeld behcet bell bergmeister bietti bjerrum bowman bruch busacca chandler
    cloquet coats cogan dalen descemet drance duane eales elschnig fleischer foster fuchs gass
    goldmann graves gunn haab harada henle hering hollenhorst horner hruby hudson humphrey irvine
    ishihara kayser koeppe krukenberg leber lisch marcus marfan mittendorf muller müller munson
    paton peters purtscher rieger roth sachs salus salzmann sattler schirmer schlemm schwalbe seidel
    shafer siegrist sjogren snellen soemmering sorsby stargardt stickler tenon terrien terson
    tyndall usher vogt vossius wagner watzke weiss"""
)
_ORDINARY = _set(
    """abdomen about above absent acute after again all also and angle annual any april are area
    artery attached august axial axilla axis band base batch before below between bilateral blood
    blot body border both break breast but call camera can case cell cells center centre change
    changes chart chest class clinic color colour continue control copy count crop cropped cup cyst
    data dataset date december dense depth detected device disc disk done doppler drop drops dry due
    echo edema english exam export eye eyes family february file film final find first flat flow
    fluid focus folder follow for form fovea frame freeze frequency friday from fundus gain gas gel
    general gland globe grid had has have haze hazy head health healthy heart her his history hole
    hospital image images imaging img inner intact into its january july june kidney label labels
    laser last layer left lens lid line liver lobe loss lower lung macula map margin mask mass
    mature media mild mode monday month near neck negative nerve nevus next no node none normal not
    note notes november now october oedema off oil old one only onset open optic original other out
    outer over pallor part patient per photo photos picture plan pole poor positive present pressure
    probe provider pupil raw record report resized rest result return review right rim risk room
    sample saturday saved scale scan scans scar screen second seen self september series service set
    severe she shows side sign signs site size slice slit some space spot spots stable stage status
    study subject sunday swelling team tear tears test testing than that the then there these thick
    thin this three thursday time tip today total trace train training true tuesday two type under
    unit upper used val valid vein very vessel vessels view vision visit volume was wednesday week
    were wet when which wide with within without year yellow zone zoom
    armed china college institute medical people police university
    aloka aplio canon cirrus clarus eidon esaote heidelberg hitachi kowa logiq maestro mindray nidek
    optos optovue philips quantel resona samsung siemens spectralis topcon toshiba triton vinno
    voluson zeiss"""
)
ON_SCREEN = sorted(word for word in _ORDINARY if len(word) > 4)
"""The longer ordinary words, against which a misread one is compared."""
_CLINICAL_FORM = re.compile(
    r"(?:anter|arteri|blephar|catar|chori|choroi|conjunct|corne[ao]|diabet|drus|endo|epi[rt]|exud"
    r"|fluor|fove|fund[iou]|glauc|ha?em[aeo]|hyp[eo]|infer|intra|irid|isch|kerat|lacri|lymph|macul"
    r"|micro|myop|neo|neur|non|ocul|ophth|orbit|papill|peri|phak|photo|pigment|poster|pseud|retin"
    r"|scler|sub|super|supra|tempor|thyr|trabec|ultra|uve|vasc|vitre).{2,}"
    r"|.{3,}(?:itis|osis|pathy|ectomy|otomy|plasty|graphy|gram|scopy|metry|ology|tion|sion|ment"
    r"|ous|ive|ity|ness|ular|ible|able|ical|etic|atic|opia|oma|rophy|[ia]ted|[sz]ed|ance|ence|ary"
    r"|ral|nal|tal|ual|ial|sal|mal|ease|drome|ane|ure|ate|rate)s?"
)
EPONYM_GOES_ON = re.compile(
    r"(?:'s?)?(?:[- ][A-Z][a-z]+(?:'s)?){0,2}?[ -](?i:(?:\w+(?:al|ar|ic|form) )?(?:rings?|spots?"
    r"|dots?|lines?|folds?|striae|pearls?|nodules?|plaques?|bod(?:y|ies)|membranes?|layers?|cells?"
    r"|canal|capsule|spindle|signs?|test|grid|chart|disease|syndrome|dystrophy|degeneration|anomaly"
    r"|palsy|pupil|scotoma|lesions?|lens|valve|implant|tube|shunt|tonometry|phenomenon|reflex"
    r"|with(?:out)? pressure|cataract|retinopathy|neuropathy|ha?emorrhages?|visual fields?))\b"
)
"""What follows a name that is an eponym, as in "Weiss ring"."""

# The common ones, but for 于, 常, 方 and 向, which reports are full of.
CHINESE_SURNAME = (
    "[王李张刘陈杨黄赵吴周徐孙马朱胡郭何林高罗郑梁谢宋唐许韩邓冯曹彭曾肖田董潘袁蔡蒋余杜叶程魏苏吕"
    "丁任卢姚沈钟姜崔谭陆范汪廖石金韦贾夏付邹熊白孟秦邱侯江尹薛闫雷龙史陶贺毛段郝顾龚邵万覃武钱戴"
    "严莫孔汤康易乔赖文]"
)
NO_SURNAME = re.compile(
    "扩张|张力|陈旧|黄[斑白色]|白[内色瞳点斑天]|蛋白|周[边围期]|[四盘球眶]周|马蹄|孔源|文件"
    "|高(?:[度低血眼阻反密清频年]|回声|于)|[增偏较稍略升中]高|少许|[其残]余|余未|分叶|程度|[过病]程"
    "|任何|点钟|范围|金属|结石|病史|[伤术]史|毛[糙细刺]|睫毛|[前后节]段|严重|[裂瞳]孔|健康|[不容]易"
    "|曾[经因行患有于在]|陪同|顾虑"
)
"""Ordinary words that hold one of those."""


def is_given_name(word: str) -> bool:
    return word.lower() in _GIVEN_NAMES


def is_common_name(word: str) -> bool:
    return word.lower() in _GIVEN_NAMES or word.lower() in _SURNAMES


def is_eponym(word: str) -> bool:
    return word.lower() in _EPONYMS


@cache
def _known_words() -> frozenset[str]:
    """The ordinary words and the lexicons' words, so that no finding is cut out as a name."""
    files = (Path(__file__).parent.parent / "lexicons").glob("*.yaml")
    findings = (finding for file in files for finding in read_yaml(file)["findings"])
    wordings = " ".join(wording for finding in findings for wording in finding.get("en", ()))
    return _ORDINARY | (_set(wordings.lower()) - _EPONYMS - _ALSO_NAMES - {"ma", "ga"})


def is_never_a_name(word: str) -> bool:
    word = word.lower()
    known = not _known_words().isdisjoint((word, word.removesuffix("s")))
    return not is_common_name(word) and (known or bool(_CLINICAL_FORM.fullmatch(word)))


def is_ordinary(word: str) -> bool:
    """Whether a report may have this word without naming anyone."""
    return word.lower() in _ALSO_NAMES or is_eponym(word) or is_never_a_name(word)


def is_chinese_name(run: str) -> bool:
    """Whether Chinese characters that stand alone, as in a file's name, look like a name."""
    fits = re.fullmatch(f"{CHINESE_SURNAME}{HAN.pattern}{{1,2}}", run)
    return bool(fits and not NO_SURNAME.match(run))
