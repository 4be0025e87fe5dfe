"""`qexec sample`."""

from typing import Any

import click

import qexec
from qexec.cli.flags import flags
from qexec.cli.output import print_csv, print_json, print_result
from qexec.cli.using import circuit_and_values, values_file
from qexec.options.keywords import RunKeywords


@click.command()
@click.argument("circuit")
@values_file
@flags(RunKeywords)
def sample(circuit: str, values: str | None, as_json: bool, **options: Any) -> None:
    """Take shots of a circuit file of any width, and write each shot's bits as CSV.

    row counts the rows of values from 0. kept is 0 for a shot that failed post-selection.
    """
    import numpy as np

    result = qexec.sample(*circuit_and_values(circuit, values), **options)
    if isinstance(result, qexec.Forecast):
        print_result(result, as_json)
    elif as_json:
        print_json(result._asdict())
    else:
        rows, shots, width = result.bits.shape
        bits, kept = result.bits.reshape(rows * shots, width), result.kept.ravel().view(np.uint8)
        header = ["row", *(f"bit{at}" for at in range(width)), "kept"]
        print_csv(header, [np.repeat(np.arange(rows), shots), *bits.T, kept])


COMMANDS = [sample]
