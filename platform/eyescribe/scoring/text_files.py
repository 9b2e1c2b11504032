"""Reports in text files, one a line."""

import io
from collections.abc import Sequence
from pathlib import Path

from eyescribe_data.documents import read_text
from eyescribe_data.errors import InputError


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
