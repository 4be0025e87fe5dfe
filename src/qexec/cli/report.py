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
    """Write one HTML page, and its plots as PNG, SVG and PDF. Several runs are compared."""
    from qexec.report.page import make_report

    page, pictures, vectors, drawn = make_report(runs, out)
    if as_json:
        lists = {"pictures": pictures, "vectors": vectors, "runs": drawn}
        print_json({"page": str(page)} | {key: [*map(str, own)] for key, own in lists.items()})
    else:
        click.echo(printable(str(page)))


COMMANDS = [report]
