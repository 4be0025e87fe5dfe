"""The command that trains over many seeds and settings."""

from collections.abc import Sequence
from typing import Any

import click

import qexec
from qexec.cli import flags, training
from qexec.cli.output import print_forecast, print_json
from qexec.errors import BudgetError, ExecutionError, InputError
from qexec.support.display import printable

# Their values hold commas themselves.
_NOT_VARIED = "readout", "postselect"


@click.command()
@click.option("--seeds", type=int, metavar="N", help="Seeds to run, from --seed up; 5 by default.")
@click.option(
    "--vary",
    multiple=True,
    metavar="NAME=V1,V2",
    help="An option and its values, where `default` leaves it out. May be repeated.",
)
@click.option("--out", metavar="DIR", help="The sweep's folder; one under runs/ by default.")
def sweep(data: str, vary: Sequence[str], as_json: bool, **options: Any) -> int:
    """Train with every combination of settings and seeds, on simulators, and compare the runs.

    Takes the options of train. With --scheduler, each run is a Dask task. Repeating the command
    runs only what is missing.
    """
    result = qexec.sweep(data, vary=_varied(vary), progress=True, **flags.given(options))
    if isinstance(result, qexec.Forecast):
        print_forecast(result, as_json)
        return 0
    if as_json:
        print_json(_as_text(result._asdict()))
    else:
        _print_table(result.table)
        click.echo(printable(f"\nreport  {result.report or 'none, as no run finished'}"))
    if result.failed:
        return ExecutionError.exit_status
    return BudgetError.exit_status if result.capped else 0


sweep.params += [parameter for parameter in training.train.params if parameter.name != "out"]


def _varied(texts: Sequence[str]) -> dict[str, list[str | None]]:
    varied: dict[str, list[str | None]] = {}
    for text in texts:
        flag, _, listed = text.partition("=")
        name, values = flag.strip("- ").replace("-", "_"), [v.strip() for v in listed.split(",")]
        if not name or not all(values):
            raise InputError(f"--vary takes an option and values, as in layers=2,4, not {text!r}.")
        if name in varied:
            raise InputError(f"--vary names {name!r} twice. List all its values in one.")
        if name in _NOT_VARIED:
            raise InputError(f"--vary cannot list values of {name}. Use qexec.sweep in Python.")
        varied[name] = [None if value == "default" else value for value in values]
    return varied


def _as_text(value: Any) -> Any:
    """Paths, wherever they are."""
    if isinstance(value, dict):
        return {name: _as_text(item) for name, item in value.items()}
    if isinstance(value, list):
        return [*map(_as_text, value)]
    return str(value) if hasattr(value, "__fspath__") else value


def _print_table(table: list[dict[str, Any]]) -> None:
    columns = {
        name: ["default" if row["setting"][name] is None else row["setting"][name] for row in table]
        for name in table[0]["setting"]
    }
    columns["runs"] = [row["runs"] for row in table]
    for name in table[0]:
        if name not in ("setting", "runs") and any(row[name] and row[name]["max"] for row in table):
            columns[f"median {name}"] = [_spread(row[name]) for row in table]
    cells = [[n.replace("_", " "), *(printable(str(v)) for v in own)] for n, own in columns.items()]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in cells]
    for line in zip(*padded, strict=True):
        click.echo("  ".join(line).rstrip())


def _spread(figure: dict[str, Any] | None) -> str:
    if figure is None:
        return "-"
    form = ",.0f" if isinstance(figure["max"], int) else ".3f"
    median, low, high = (format(figure[name], form) for name in ("median", "min", "max"))
    return median if low == high else f"{median} ({low} to {high})"


COMMANDS = [sweep]
