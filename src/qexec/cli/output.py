"""Results on standard output: short text, JSON or CSV."""

import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any

import click

import qexec
from qexec.errors import ExecutionError
from qexec.support.display import printable
from qexec.support.facts import as_lines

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
def print_result(
    result: Any, as_json: bool, in_full: Callable[[Any], Mapping[str, Any]] = asdict
) -> None:
    """A result, or the forecast that a dry run gives in its place."""
    if not as_json:
        click.echo(as_lines(result.facts))
    elif isinstance(result, qexec.Forecast):
        print_json(
            {name: value for name, value in vars(result).items() if name != "details"}
            | result.details
        )
    else:
        print_json(in_full(result))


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
