"""Results on standard output: short text, JSON or CSV."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from qexec.errors import ExecutionError
from qexec.support.display import printable

if TYPE_CHECKING:
    from qexec.budget.forecast import Forecast

_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_CSV_BLOCK = 1 << 15


def cell(value: object) -> str:
    """Users' text must not become a formula in a spreadsheet. A leading quote keeps it text."""
    text = printable(str(value))
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and len(text) > 1
    return f"'{text}" if formula and not _PLAIN_NUMBER.fullmatch(text) else text


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:  # As with `| head`. click ends quietly.
        raise
    except OSError as error:
        with suppress(OSError):  # Or Python would try again on leaving.
            sys.stdout.close()
        sys.stdout = io.StringIO()
        raise ExecutionError(f"Cannot write the output: {error.strerror}.") from error


@_writing()
def print_json(content: Mapping[str, Any]) -> None:
    click.echo(json.dumps(content, default=lambda array: array.tolist()))


@_writing()
def print_facts(facts: Mapping[str, Any]) -> None:
    """One aligned line for each fact that has a value."""
    shown = {name.replace("_", " "): value for name, value in facts.items() if value is not None}
    width = max(map(len, shown))
    for name, value in shown.items():
        click.echo(printable(f"{name.replace('qpu', 'QPU'):<{width}}  {_text(value)}"))


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{k.replace('_', ' ')} {_text(v)}" for k, v in value.items() if v)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def print_forecast(forecast: "Forecast", as_json: bool) -> None:
    facts = asdict(forecast)
    facts |= facts.pop("details")
    if as_json:
        print_json(facts)
    else:
        print_facts(
            {name: value or None for name, value in facts.items()} | {"shots": forecast.shots}
        )


@_writing()
def print_csv(header: Iterable[str], columns: Sequence[Any]) -> None:
    """Numeric columns are NumPy arrays. Text columns must already have been through `cell`."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(cell, header))
    for start in range(0, len(columns[0]), _CSV_BLOCK):
        parts = (column[start : start + _CSV_BLOCK] for column in columns)
        writer.writerows(zip(*map(_formatted, parts), strict=True))


def _formatted(column: Any) -> Any:
    return map("{:.7g}".format, column.tolist()) if column.dtype.kind == "f" else column.tolist()
