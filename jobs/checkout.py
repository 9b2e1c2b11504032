"""Runs a command with the code beside this folder, not with a copy that is installed.

`ray job submit --working-dir` puts the folder itself on the path, but the packages lie one deeper.
"""

import sys
from pathlib import Path


def run(*command: str) -> None:
    root = Path(__file__).resolve().parent.parent
    sys.path[:0] = [str(root / folder) for folder in ("platform", "datasets", "models")]
    from eyescribe.cli import main

    main([*command, *sys.argv[1:]])
