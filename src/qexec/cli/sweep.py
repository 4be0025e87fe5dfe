"""The command that trains over many seeds and settings."""

from typing import Any

import click

import qexec
from qexec.cli.flags import flags
from qexec.cli.output import print_json, print_result
from qexec.errors import BudgetError, ExecutionError
from qexec.options.keywords import SweepKeywords
from qexec.support.display import printable


@click.command()
@click.argument("data")
@flags(SweepKeywords)
def sweep(data: str, as_json: bool, **options: Any) -> int:
    """Train with every combination of settings and seeds, on simulators, and compare the runs.

    With --scheduler, each run is a Dask task. Repeating the command
    runs only what is missing.
    """
    result = qexec.sweep(data, progress=True, **options)
    if isinstance(result, qexec.Forecast):
        print_result(result, as_json)
        return 0
    if as_json:
        print_json(_as_text(result._asdict()))
    else:
        _print_table(result.table)
        click.echo(printable(f"\nreport  {result.report or 'none, as no run finished'}"))
    if result.failed:
        return ExecutionError.exit_status
    return BudgetError.exit_status if result.capped else 0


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
