"""Versioned JSON files."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from qexec.errors import InputError, QexecError
from qexec.support.files import PathLike, read_text, write_atomically
from qexec.support.limits import MAX_MODEL_BYTES

FORMAT_VERSION = 3

_Schema = TypeVar("_Schema", bound=BaseModel)
Migration = Callable[[dict[str, Any]], dict[str, Any]]
"""Turns a file's content into that of the next version."""


def write_stored(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    """Write a JSON file, whole or not at all, with its kind and today's version."""
    stored = {"format": f"qexec-{kind}", "version": FORMAT_VERSION} | content
    write_atomically(path, json.dumps(stored, allow_nan=False) + "\n")


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn whatever a damaged file provokes into one clear error."""
    try:
        yield
    except QexecError:
        raise
    except Exception as error:  # A broken archive alone can raise a dozen kinds.
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:200]}"
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            why = first["msg"].removeprefix("Value error, ")
            cause = (f"{why}, at {where!r}" if where else why)[:200]
        raise InputError(f"{path} is damaged ({cause}). Restore it, or train again.") from error


def read_stored(
    path: Path, kind: str, migrations: Mapping[int, Migration] | None = None
) -> dict[str, Any]:
    """A file's content in today's form. `migrations` has each version that the next one changed."""
    with reading(path):
        stored = json.loads(read_text(path, MAX_MODEL_BYTES))
        if not isinstance(stored, dict) or stored.get("format") != f"qexec-{kind}":
            raise InputError(f"{path} is not a qexec {kind} file.")
        if stored["version"] not in range(1, FORMAT_VERSION + 1):
            raise InputError(
                f"{path} has format version {stored['version']!r}, and this qexec reads "
                f"versions up to {FORMAT_VERSION}. Upgrade qexec."
            )
        for version in range(stored["version"], FORMAT_VERSION):
            if migrations and version in migrations:
                stored = migrations[version](stored)
    return {**stored, "version": FORMAT_VERSION}


def read_as(
    schema: type[_Schema], path: Path, kind: str, migrations: Mapping[int, Migration]
) -> _Schema:
    """A file's content in today's form, checked against its schema."""
    stored = read_stored(path, kind, migrations)
    with reading(path):
        return schema(**{key: stored[key] for key in stored.keys() - {"format", "version"}})
