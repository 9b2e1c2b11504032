"""English and Chinese reports to tokens and back, and pretrained vectors for those tokens."""

import logging
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Literal, get_args

import jieba
import numpy as np

from eyescribe_data.documents import ENCODING_REMEDY, read_text
from eyescribe_data.errors import InputError

Language = Literal["en", "zh"]
Keep = Literal["all", "alphanumeric", "letters"]
"""Each keeps less than the one before."""
UNKNOWN = "<unk>"

# Tokens that carry a finding, and that a segmenter would cut: (+), (++), (-), (±), _2DS_, 1.5.
_SIGN = r"\(\s*[-+±]+\s*\)"
# As in "detachment: -" or "detachment -ve". It may be a denial, so it is never dropped.
_BARE_SIGN = re.compile(
    r"(?:(?<=[\s:])|(?<=[\u4e00-\u9fff]))([-+±]+)(?=[ \t]*(?:[.,;。\n]|$))|\(?(?<!\w)([-+])ve\b\)?"
)
_PLACEHOLDER = r"_[A-Za-z0-9]+_"
_PROTECTED = rf"{_SIGN}|{_PLACEHOLDER}|\d+\.\d+|{UNKNOWN}"
_ENGLISH = re.compile(rf"{_PROTECTED}|[^\W_]+(?:(?:['-]|(?<=\d)\.(?=\d))[^\W_]+)*|\S")
HAN = re.compile(r"[\u4e00-\u9fff]")
_BETWEEN_HAN = re.compile(rf"(?<={HAN.pattern}) +(?={HAN.pattern})")
_DROPPED = {"alphanumeric": re.compile(r"[\W_]+"), "letters": re.compile(r"[\W\d_]+")}
# NFKC leaves these alone.
_LOOKALIKES = str.maketrans("−–—‐’", "----'", "\u200b\ufeff")
_BLANKS = {"", "-", "/", "na", "n/a", "#n/a", "null", "none", "\\n", "未测"}
_YES = {"yes", "y", "true", "present", "positive", "x", "是", "有", "阳性"}
_NO = {"no", "n", "false", "absent", "negative", "否", "无", "阴性"}
_NUMBER = re.compile(r"[-+]?(?:0|[1-9]\d*)?(?:[.,]\d+)?(?<=\d)(?:[eE][-+]?\d+)?")
_FULL_WIDTH = dict(zip(",;:?!()", "，；：？！（）", strict=True))


def normalise(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate(_LOOKALIKES)


def is_blank(text: str) -> bool:
    """Empty, or a placeholder such as N/A."""
    return normalise(text).strip().lower() in _BLANKS


def as_number(cell: str) -> float | None:
    """A cell's number, if it is one beyond doubt. A code such as 007 is not."""
    text = normalise(cell)
    if len(text) > 40 or not _NUMBER.fullmatch(text):
        return None
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):  # a thousand and more, or one and a bit
        return None
    return number if math.isfinite(number := float(text.replace(",", "."))) else None


def yes_or_no(value: str | float) -> bool | None:
    text = normalise(str(value)).strip().lower()
    if (number := as_number(text)) in (0, 1):
        return bool(number)
    return True if text in _YES else False if text in _NO else None


def is_chinese_word(text: str) -> bool:
    segmenter, _ = _chinese(())
    segmenter.check_initialized()
    return bool(segmenter.FREQ.get(text))


def unsegmented(text: str) -> str:
    """The text without spaces between Chinese characters, which a segmenter may have left."""
    return _BETWEEN_HAN.sub("", text)


def language_of(reports: Iterable[str]) -> Language:
    """Chinese if Chinese characters outnumber Latin words."""
    lead = sum(len(HAN.findall(text)) - len(re.findall("[A-Za-z]+", text)) for text in reports)
    return "zh" if lead > 0 else "en"


def strictest(keeps: Iterable[Keep]) -> Keep:
    return max(keeps, key=get_args(Keep).index)


def read_dictionary(path: Path, encoding: str = "utf-8") -> list[str]:
    """The words of a jieba dictionary: the first field of each line."""
    lines = read_text(path, encoding, ENCODING_REMEDY).splitlines()
    return [line.split()[0] for line in lines if line.strip()]


@dataclass(frozen=True)
class Tokenizer:
    language: Language
    dictionary: tuple[str, ...] = ()
    """Chinese terms to keep whole."""
    keep: Keep = "all"
    """Other characters become spaces, but for signs such as (-)."""

    @property
    def description(self) -> str:
        kept = "punctuation kept" if self.keep == "all" else f"{self.keep} only"
        if self.language == "en":
            return f"lower-cased words, {kept}"
        return f"jieba words ({len(self.dictionary)} dictionary terms), {kept}"

    def split(self, text: str) -> list[str]:
        text = unsegmented(normalise(text)) if self.language == "zh" else normalise(text)
        if self.keep != "all":
            pieces = re.split(f"({_SIGN})", _BARE_SIGN.sub(r" (\1\2) ", text))
            pieces[::2] = (_DROPPED[self.keep].sub(" ", piece) for piece in pieces[::2])
            text = "".join(pieces)
        if self.language == "en":
            tokens = [
                token if re.fullmatch(_PLACEHOLDER, token) else token.lower()
                for token in _ENGLISH.findall(text)
            ]
        else:
            segmenter, protected = _chinese(self.dictionary)
            tokens = []
            for index, piece in enumerate(protected.split(text)):
                tokens += [piece] if index % 2 else segmenter.cut(piece)
        return ["".join(token.split()) for token in tokens if token.strip()]

    def join(self, tokens: Sequence[str]) -> str:
        return _join_english(tokens) if self.language == "en" else _join_chinese(tokens)


@cache
def _general_segmenter() -> jieba.Tokenizer:
    """With jieba's own dictionary, which takes a second to load."""
    jieba.setLogLevel(logging.WARNING)
    (segmenter := jieba.Tokenizer()).initialize()
    return segmenter


@lru_cache(maxsize=4)
def _chinese(dictionary: tuple[str, ...]) -> tuple[jieba.Tokenizer, re.Pattern[str]]:
    """A segmenter of our own: jieba's global one would mix the dictionaries of two models."""
    segmenter = copy(_general_segmenter())
    segmenter.FREQ = dict(segmenter.FREQ)
    words = [normalise(word) for word in dictionary]
    for word in words:
        segmenter.add_word(word)
    # jieba cuts at symbols before it reads its dictionary, so such terms are taken out first.
    symbolic = [word for word in words if not jieba.re_han_default.fullmatch(word)]
    patterns = [*map(re.escape, sorted(symbolic, key=len, reverse=True)), _PROTECTED]
    return segmenter, re.compile(f"({'|'.join(patterns)})")


def _join_english(tokens: Sequence[str]) -> str:
    text = ""
    for previous, token in pairwise([".", *tokens]):
        attached = not text or token in ".,;:?!)%/" or previous in "(/"
        opens_sentence = previous in ".?!" and token[0].isascii()
        text += ("" if attached else " ") + (
            token[0].upper() + token[1:] if opens_sentence else token
        )
    return text


def _join_chinese(tokens: Sequence[str]) -> str:
    text = ""
    for token in tokens:
        would_fuse = re.fullmatch("[A-Za-z0-9]{2}", text[-1:] + token[0])
        text += (" " if would_fuse else "") + _FULL_WIDTH.get(token, token)
    return text


def read_word_vectors(path: Path, words: Collection[str], width: int) -> dict[str, np.ndarray]:
    """The vectors of those `words` that the file has. It may be gigabytes, so it is streamed."""
    vectors = {}
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                word, _, values = line.partition(" ")
                if word in words and word not in vectors and (vector := _parse(values)).size > 1:
                    if vector.size != width or not np.isfinite(vector).all():
                        raise InputError(
                            f"{path}, line {number}: the model needs {width} finite numbers a "
                            f"word, and this has {vector.size}. Name another file, or change "
                            "model.embedding_width."
                        )
                    vectors[word] = vector
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Unpack it, and name the .txt file.") from None
    if not vectors:
        raise InputError(
            f"{path} has none of the model's words. Name vectors of the reports' language, "
            "with spaces between a word and its numbers."
        )
    return vectors


def _parse(values: str) -> np.ndarray:
    try:
        return np.array(values.split(), dtype=np.float32)
    except ValueError:  # GloVe's largest file has entries of several words, such as "at home"
        return np.empty(0)
