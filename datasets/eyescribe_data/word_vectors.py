"""Pretrained word vectors in GloVe's text format: a word and its numbers on each line."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from eyescribe_data.errors import InputError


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
