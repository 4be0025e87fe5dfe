"""Checking the keywords of a call, over a profile if there is one."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import ConfigDict, TypeAdapter, ValidationError

from qexec.errors import InputError
from qexec.options.keywords import ProfileKeywords
from qexec.support.files import PathLike, read_text
from qexec.support.limits import MAX_CIRCUIT_BYTES

Keywords = TypeVar("Keywords", bound=Mapping[str, object])


def parse_keywords(kind: type[Keywords], keywords: Mapping[str, Any]) -> Keywords:
    """The keywords that are set, converted to their types. Raises `InputError` for any other."""
    given = {name: value for name, value in keywords.items() if value is not None}
    if isinstance(given.get("profile"), str | os.PathLike) and "profile" in kind.__annotations__:
        given = {**only(kind, _read_profile(given.pop("profile"))), **given}
    for name in sorted(given.keys() - kind.__annotations__.keys()):
        if name not in ProfileKeywords.__annotations__:
            close = difflib.get_close_matches(name, [*kind.__annotations__, "dry_run"], 1)
            close = [each for each in close if each != name]
            names = ", ".join(kind.__annotations__)
            remedy = f"Did you mean {close[0]!r}?" if close else f"Options: {names}."
            raise InputError(f"Unknown option {name!r}. {remedy}")
        if given[name]:
            raise InputError(f"{flag(name)} has no effect on this call. Leave it out.")
    try:
        return cast(Keywords, _adapter(kind).validate_python(given))
    except ValidationError as error:
        first = error.errors()[0]
        name, why = str(first["loc"][0]), first["msg"][0].lower() + first["msg"][1:]
        value = "that" if name == "device_option" else repr(given[name])  # It may be a secret.
        raise InputError(f"{flag(name)} cannot be {value[:200]}: {why}.") from None


def only(kind: type[Keywords], keywords: Mapping[str, Any]) -> Keywords:
    """Those of the keywords that belong to `kind`."""
    return cast(Keywords, {k: v for k, v in keywords.items() if k in kind.__annotations__})


def flag(name: str) -> str:
    """How messages write an option. Callers in Python are shown its keyword."""
    return "--" + name.replace("_", "-")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    kind.__pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)
    return TypeAdapter(kind)


def _read_profile(path: PathLike) -> ProfileKeywords:
    text = read_text(path, MAX_CIRCUIT_BYTES)
    try:
        values = {name.replace("-", "_"): value for name, value in tomllib.loads(text).items()}
        if "profile" in values:
            raise InputError("a profile cannot name another.")
        return parse_keywords(ProfileKeywords, values)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
