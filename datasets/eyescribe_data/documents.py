"""Reading the files that a user names, and strict, versioned YAML and JSON documents."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from eyescribe_data.errors import InputError, nearest


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_text(path: Path, encoding: str = "utf-8", remedy: str = "Save it as UTF-8.") -> str:
    try:
        return read_bytes(path).decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(f"{path} is not {encoding} text. {remedy}") from None
    except LookupError:
        raise InputError(f"Unknown encoding {encoding}. Try gbk, utf-16 or cp1252.") from None


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Document(Section):
    format_version: int = 1
    """Its default is the newest format that this release reads."""


D = TypeVar("D", bound=Document)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold `key: value` lines.")
    return content


def parse_json(kind: type[D], content: bytes, origin: str) -> D:
    try:
        return parse(kind, dict(json.loads(content)), origin)
    except (ValueError, TypeError):
        raise InputError(f"{origin} is damaged. Restore it from a copy.") from None


def parse(kind: type[D], content: dict[str, Any], origin: str) -> D:
    """Validate `content`, or explain its first fault."""
    newest = kind.model_fields["format_version"].default
    version = content.get("format_version", newest)
    if isinstance(version, int) and version > newest:
        raise InputError(
            f"{origin} has format version {version}, and this EyeScribe reads up to {newest}. "
            "Upgrade EyeScribe."
        )
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        value = fault["input"]
        while isinstance(value, dict) and value:  # name the whole key that the user wrote
            inner, value = next(iter(value.items()))
            key += f".{inner}"
        raise InputError(f"{origin}: unknown key {key}. {nearest(key, described_keys(kind))}")
    reason = fault["msg"].removeprefix("Value error, ")
    raise InputError(": ".join(filter(None, [origin, key, reason])) + ".")


def described_keys(kind: type[Document]) -> dict[str, str]:
    """Every dotted key with its line of help."""
    schema = kind.model_json_schema()

    def below(node: dict[str, Any], path: list[str]) -> Iterator[tuple[str, str]]:
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        if "properties" not in node:
            yield ".".join(path), node.get("description", "")
        for name, child in node.get("properties", {}).items():
            yield from below(child, [*path, name])

    return dict(below(schema, []))
