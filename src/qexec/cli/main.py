"""The entry point: warnings, errors and exit statuses."""

import io
import json
import signal
import sys
import warnings
from typing import Any, NoReturn

import click

from qexec.cli import report, sampling, sweep, training, using
from qexec.errors import BudgetError, InputError, QexecError, QexecWarning
from qexec.providers.delivery import delivering
from qexec.support.display import printable, say
from qexec.support.interrupts import reliable_interrupts
from qexec.support.wording import on_command_line


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            with on_command_line(), delivering(), reliable_interrupts():
                return super().invoke(context)
        except KeyboardInterrupt as interrupt:  # click would drop the notes on how to resume.
            _fail(interrupt, "Interrupted.", 130)

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="qexec")
def qexec() -> None:
    """Train quantum classifiers, and run them exactly, by shots or on a device."""


for module in (training, sweep, using, sampling, report):
    for command in module.COMMANDS:
        qexec.add_command(command)


def main() -> NoReturn:
    # A scheduler's polite kill saves the run just as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Labels may hold any character, whatever the locale; qexec reads and writes only UTF-8.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", QexecWarning)
        warnings.showwarning = _show_warning
        try:
            sys.exit(qexec.main(prog_name="qexec", standalone_mode=False))
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            sys.exit(error.exit_code)
        except click.UsageError as error:
            path = error.ctx.command_path if error.ctx else "qexec"
            _fail(
                error, f"Error: {error.format_message()} See {path} --help.", InputError.exit_status
            )
        except QexecError as error:
            _fail(error, f"Error: {error}", error.exit_status)


def _fail(error: BaseException, message: str, status: int) -> NoReturn:
    for line in (message, *getattr(error, "__notes__", ())):
        click.echo(printable(line), err=True)
    if "--json" in sys.argv:
        summary = error.summary if isinstance(error, BudgetError) else None
        click.echo(json.dumps((summary or {}) | {"error": message.removeprefix("Error: ")}))
    sys.exit(status)


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    say(printable(f"Warning: {message}"))
