"""Reading the files that a user names."""

from pathlib import Path

from eyescribe_data.errors import InputError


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
