"""The commands that train."""

from typing import Any

import click

import qexec
from qexec.cli.flags import flags
from qexec.cli.output import print_result
from qexec.cli.using import OBSERVABLE_HELP
from qexec.options.keywords import (
    MAY_CHANGE,
    FitKeywords,
    MinimizeKeywords,
    TrainKeywords,
)


@click.command()
@click.argument("data")
@flags(TrainKeywords)
def train(data: str, out: str | None, as_json: bool, **options: Any) -> None:
    """Train a classifier or a regressor, and write a run folder.

    DATA is a table, a file of sentences, or one of donut, circle, three-circles, annulus, food-it.
    """
    result = qexec.train(data, out=out or True, progress=True, **options)
    print_result(result, as_json, lambda run: run.summary)


@click.command()
@click.argument("circuit")
@click.option("--observable", metavar="FILE", required=True, help=OBSERVABLE_HELP)
@flags(MinimizeKeywords, only=MinimizeKeywords.__annotations__.keys() - {"cost", "readout"})
def minimize(circuit: str, observable: str, out: str | None, as_json: bool, **options: Any) -> None:
    """Minimise an observable over a circuit file's symbols, and write a run folder.

    The default optimizer is adam when exact, and shift on shots. --init takes an earlier run, or a
    table with a column for each symbol and one row.
    """
    result = qexec.minimize(circuit, observable, out=out or True, progress=True, **options)
    print_result(result, as_json, lambda run: run.summary)


@click.command()
@click.argument("run")
@flags(FitKeywords, only=[*MAY_CHANGE, "device_option"])
def resume(run: str, as_json: bool, **options: Any) -> None:
    """Continue an interrupted or capped run, or extend a finished one."""
    result = qexec.resume(run, progress=True, **options)
    print_result(result, as_json, lambda run: run.summary)


COMMANDS = [train, minimize, resume]
