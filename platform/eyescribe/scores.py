"""Corpus scores, by pycocoevalcap's scorers on tokens that we choose."""

import io
import logging
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from eyescribe_data.errors import InputError
from eyescribe_data.files import read_text
from eyescribe_data.text import normalise

Tokenize = Callable[[str], list[str]]

log = logging.getLogger(__name__)


class Scores(TypedDict):
    bleu1: float
    bleu2: float
    bleu3: float
    bleu4: float
    rouge_l: float
    cider: float
    meteor: float | None
    """None, for unavailable: it is not computed."""
    distinct: int
    """How many different reports there are among the hypotheses."""


def characters(text: str) -> list[str]:
    return list("".join(normalise(text).split()))


def score(
    hypotheses: Sequence[str], references: Sequence[Sequence[str]], split: Tokenize
) -> Scores:
    """Both sides are plain text, tokenised here and alike. A record may have several references."""

    @cache
    def tokens(text: str) -> str:
        return " ".join(split(text))

    pairs = list(zip(hypotheses, references, strict=True))
    if len(pairs) == 1:
        log.warning("CIDEr weighs n-grams by their rarity in the set, so one report scores 0.")
    written = {n: [tokens(hypothesis)] for n, (hypothesis, _) in enumerate(pairs)}
    true = {n: [tokens(text) for text in texts] for n, (_, texts) in enumerate(pairs)}
    bleu, _ = Bleu(4).compute_score(true, written, verbose=0)
    return Scores(
        bleu1=bleu[0],
        bleu2=bleu[1],
        bleu3=bleu[2],
        bleu4=bleu[3],
        rouge_l=float(Rouge().compute_score(true, written)[0]),
        cider=float(Cider().compute_score(true, written)[0]),
        meteor=None,
        distinct=len({texts[0] for texts in written.values()}),
    )


def read_parallel(
    hypotheses: Path, references: Sequence[Path]
) -> tuple[list[str], list[list[str]]]:
    """Files of one report a line. A hypothesis may be empty, and so may all but one reference."""
    paths = [hypotheses, *references]
    # Not str.splitlines, which also cuts at characters that a report may hold.
    files = [[line.strip() for line in io.StringIO(read_text(p), newline=None)] for p in paths]
    count = max((n for lines in files for n, line in enumerate(lines, 1) if line), default=0)
    if not count:
        raise InputError(f"{hypotheses} and its references are empty. Put one report on each line.")
    for path, lines in zip(paths, files, strict=True):
        if len(lines) < count:
            raise InputError(
                f"{path} has {len(lines)} lines and another file has {count}. "
                "Each needs one line for every record."
            )
    true = [[lines[n] for lines in files[1:] if lines[n]] for n in range(count)]
    if [] in true:
        raise InputError(f"Line {true.index([]) + 1} has no reference. Fill it in or remove it.")
    return files[0][:count], true
