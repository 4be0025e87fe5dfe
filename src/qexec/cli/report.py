"""The command that draws what was trained."""

import click

from qexec.cli import flags
from qexec.cli.output import print_json
from qexec.support.display import printable


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option(
    "--out", metavar="DIR", help="RUN/report by default, or comparison/ beside several runs."
)
@flags.as_json
def report(runs: tuple[str, ...], out: str | None, as_json: bool) -> None:
    """Write plots and one HTML page. Several runs are compared."""
    from qexec.report.page import make_report

    page, pictures, drawn = make_report(runs, out)
    if as_json:
        print_json(
            {"page": str(page), "pictures": [*map(str, pictures)], "runs": [*map(str, drawn)]}
        )
    else:
        click.echo(printable(str(page)))


COMMANDS = [report]
