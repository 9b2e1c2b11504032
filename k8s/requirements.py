"""Prints what the image installs, for a layer that is built before the source is copied."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    print(*project["dependencies"], *extras["ocr"], *extras["postgres"], sep="\n")
