"""Flags, made from the option classes so that each is declared once."""

import re
import tomllib
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any, TypeVar

import click

from qexec.errors import InputError
from qexec.options.keywords import Options

Command = TypeVar("Command", bound=Callable[..., Any])

as_json = click.option("--json", "as_json", is_flag=True, help="Print exactly one JSON object.")
dry_run = click.option("--dry-run", is_flag=True, help="Report what would be spent; run nothing.")
profile = click.option("--profile", metavar="FILE", help="TOML backend options; flags override it.")
label = click.option("--label", metavar="COLUMN", help="The label column; the last by default.")


def flags(
    options: type[Options], only: Collection[str] | None = None, without: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Values stay text, or `None` when absent. The option classes check and convert them."""

    def decorate(command: Command) -> Command:
        for name, field in reversed(options.model_fields.items()):
            extra: Any = field.json_schema_extra
            flag = name.replace("_", "-")
            if name in without or (only is not None and name not in only):
                continue
            settings: dict[str, Any]
            if field.annotation in (bool, bool | None):
                spelling, settings = f"--{flag}/--no-{flag}", {"default": None}
            elif name == "device_option":
                settings = {"metavar": extra["metavar"], "callback": _pairs, "multiple": True}
                spelling = f"--{flag}"
            elif extra["metavar"]:
                parser = _count if extra["metavar"] == "N" else _PARSERS.get(name)
                spelling, settings = f"--{flag}", {"metavar": extra["metavar"], "callback": parser}
            else:
                continue
            command = click.option(spelling, help=field.description, **settings)(command)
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


_PARSERS = {"readout": _readout, "postselect": _postselect}


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
