"""Which code made a run."""

import hashlib
import shutil
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

from eyescribe.cluster.code import package_folders


@cache
def code_tags() -> dict[str, str]:
    """The release with a hash of the source, which also tells uncommitted edits apart."""
    digest = hashlib.sha256()
    for folder in package_folders():
        for file in sorted(folder.rglob("*.py")):
            digest.update(file.read_bytes())
    tags = {"eyescribe.code_version": f"{version('eyescribe')}+{digest.hexdigest()[:12]}"}
    # An installed copy may lie inside someone else's repository, which does not track it.
    if shutil.which("git") and _git("ls-files", "__init__.py"):
        tags["mlflow.source.git.commit"] = _git("rev-parse", "HEAD")
    return tags


def _git(*arguments: str) -> str:
    command = ["git", "-C", str(Path(__file__).parent), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
