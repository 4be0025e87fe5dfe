"""Flags, made from the keywords so that each is declared once."""

import re
import tomllib
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any, TypeVar, get_type_hints

import click

from qexec.errors import InputError
from qexec.options.describing import descriptions
from qexec.options.parsing import flag

Command = TypeVar("Command", bound=Callable[..., Any])

as_json = click.option("--json", "as_json", is_flag=True, help="Print exactly one JSON object.")
_dry_run = click.option("--dry-run", is_flag=True, help="Report what would be spent; run nothing.")
# Their values hold commas themselves.
_NOT_VARIED = "inputs", "readout", "postselect"


def flags(kind: type, only: Collection[str] | None = None) -> Callable[[Command], Command]:
    """One for each keyword. Values stay text, or `None`, for the library to check and convert."""

    def decorate(command: Command) -> Command:
        command = _dry_run(as_json(command))
        for name, hint in reversed(get_type_hints(kind, include_extras=True).items()):
            metavar = getattr(hint, "__metadata__", [None])[-1]
            spelling, settings = flag(name), dict[str, Any](help=descriptions()[name])
            if hint == bool | None:
                spelling, settings["default"] = f"{spelling}/--no-{spelling[2:]}", None
            elif isinstance(metavar, str):
                settings |= {"metavar": metavar, "multiple": name in ("device_option", "vary")}
                settings["callback"] = _count if metavar == "N" else _PARSERS.get(name)
            else:
                continue
            if only is None or name in only:
                command = click.option(spelling, **settings)(command)
        return command

    return decorate


def _count(context: Any, parameter: Any, text: str | None) -> str | None:
    """Shot counts are often written as 2e6."""
    if text is not None and re.fullmatch(r"\d+(\.\d+)?[eE]\+?\d\d?", text):
        return format(Decimal(text), "f")
    return text


def _pairs(context: Any, parameter: Any, texts: tuple[str, ...]) -> dict[str, Any] | None:
    """Each value is TOML, or else text. It may be a secret, so no message quotes it."""
    pairs = {}
    for key, equals, value in (text.partition("=") for text in texts):
        if not (equals and key.strip().isidentifier()) or key.strip() in pairs:
            raise InputError("--device-option takes KEY=VALUE, with each key once.")
        try:
            pairs[key.strip()] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            pairs[key.strip()] = value
    return pairs or None


def _readout(context: Any, parameter: Any, text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--readout takes qubit positions such as 0,2, not {text!r}.") from None


def _postselect(context: Any, parameter: Any, text: str | None) -> dict[int, int] | None:
    if text is None:
        return None
    try:
        pairs = {(int(qubit), int(bit)) for qubit, bit in (p.split("=") for p in text.split(","))}
    except ValueError:
        raise InputError(f"--postselect takes pairs such as 1=0,2=1, not {text!r}.") from None
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"--postselect {text} asks two values of one qubit.")
    return dict(sorted(pairs))


def _varied(context: Any, parameter: Any, texts: Sequence[str]) -> dict[str, list[str | None]]:
    varied: dict[str, list[str | None]] = {}
    for text in texts:
        option, _, listed = text.partition("=")
        name, values = option.strip("- ").replace("-", "_"), [v.strip() for v in listed.split(",")]
        if not name or not all(values):
            raise InputError(f"--vary takes an option and values, as in layers=2,4, not {text!r}.")
        if name in varied:
            raise InputError(f"--vary names {name!r} twice. List all its values in one.")
        if name in _NOT_VARIED:
            raise InputError(f"--vary cannot list values of {name}. Use qexec.sweep in Python.")
        varied[name] = [None if value == "default" else value for value in values]
    return varied


_PARSERS = {
    "readout": _readout,
    "postselect": _postselect,
    "device_option": _pairs,
    "vary": _varied,
}
