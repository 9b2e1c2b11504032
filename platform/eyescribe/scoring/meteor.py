"""METEOR 1.5, by the jar that pycocoevalcap ships.

The jar aligns each pair of texts. Its formula is applied here, so that resamples need no Java.
pycocoevalcap's own wrapper is not used: it can wait for ever, and depends on the locale.
"""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from pycocoevalcap.meteor import meteor

from eyescribe.scoring.bootstrap import Tally
from eyescribe.scoring.overlap import Pair

START_S, CHARACTERS_PER_S = 90, 2000
"""The deadline. The jar needs about 12 s to load its paraphrases."""

# METEOR's parameters for English. The weights are of exact, stem, synonym and paraphrase matches.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
WEIGHTS = np.array([1, 0.6, 0.8, 0.6])
STATISTICS = 23

_JAR = Path(meteor.__file__).with_name(meteor.METEOR_JAR)
_OPTIONS = "-Xmx2G -XX:+UseSerialGC -Dfile.encoding=UTF-8 -Duser.language=en -Duser.country=US"


class MeteorUnavailable(Exception):
    """METEOR cannot be computed here. The message gives the cause."""


def align(pairs: Iterable[Pair]) -> dict[Pair, list[float]]:
    """The jar's statistics for each, from one start of Java."""
    different = list(dict.fromkeys(pairs))
    lines = []
    for hypothesis, references in different:
        texts = (" ".join(text.replace("|||", " ").split()) for text in (*references, hypothesis))
        lines.append(" ||| ".join(["SCORE", *texts]) + "\n")
    answers = _run("".join(lines))
    try:
        counts = np.array(answers.split(), float).reshape(len(different), STATISTICS)
    except ValueError:
        raise MeteorUnavailable("Java did not answer for every report.") from None
    return dict(zip(different, counts.tolist(), strict=True))


def meteor_tally(pairs: Sequence[Pair], aligned: Mapping[Pair, list[float]]) -> Tally:
    counts = np.array([aligned[pair] for pair in pairs])
    # A report that matches whole and in one piece adds nothing to the fragmentation.
    counts[(counts[:, -2:] == counts[:, :2]).all(axis=1) & (counts[:, -3] == 1), -3] = 0
    return Tally(counts, _formula)


def _formula(sums: np.ndarray) -> dict[str, np.ndarray]:
    # Each of these has the hypotheses' count and then the references'.
    lengths, function_words, matched = sums[:2], sums[2:4], sums[-2:]
    by_stage = sums[4:-3].reshape(len(WEIGHTS), 2, 2, -1)
    content, function = np.tensordot(WEIGHTS, by_stage, axes=1)
    with np.errstate(divide="ignore", invalid="ignore"):  # nothing may match
        weighted_lengths = DELTA * (lengths - function_words) + (1 - DELTA) * function_words
        precision, recall = (DELTA * content + (1 - DELTA) * function) / weighted_lengths
        mean = 1 / ((1 - ALPHA) / precision + ALPHA / recall)
        penalty = GAMMA * (sums[-3] / matched.mean(axis=0)) ** BETA
    return {"meteor": np.nan_to_num(mean * (1 - penalty))}


def _run(requests: str) -> str:
    if not (java := shutil.which("java")):
        raise MeteorUnavailable("There is no `java` on PATH. Install a Java runtime.")
    command = [java, *_OPTIONS.split(), "-jar", str(_JAR), "-", "-", "-stdio", "-l", "en", "-norm"]
    deadline, pipe = START_S + len(requests) / CHARACTERS_PER_S, subprocess.PIPE
    try:
        # In a group of its own, because `java` may be a script that starts the real one.
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, process_group=0)
    except OSError as error:
        raise MeteorUnavailable(f"Cannot run {java}: {error.strerror}.") from None
    with process:
        try:
            answers, errors = process.communicate(requests.encode(), timeout=deadline)
        except subprocess.TimeoutExpired:
            raise MeteorUnavailable(f"Java did not finish in {deadline:.0f} s.") from None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        said = " ".join(errors.decode(errors="replace").split())[:200]
        raise MeteorUnavailable(f"Java ended with status {process.returncode}. {said}".strip())
    return answers.decode(errors="replace")
