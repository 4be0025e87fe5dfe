"""The commands that train, and the one that draws what was trained."""

from typing import Any

import click

import qexec
from qexec.cli import flags
from qexec.cli.output import print_facts, print_forecast, print_json
from qexec.options.keywords import (
    MAY_CHANGE,
    BackendOptions,
    ModelOptions,
    RunOptions,
    TrainingOptions,
)
from qexec.support.display import NO_LOSS


@click.command()
@click.argument("data")
@click.option("--test", metavar="FILE", help="Held-out data.")
@click.option(
    "--validation", metavar="FILE", help="Data that picks the best model, and stops early."
)
@flags.label
@click.option("--out", metavar="DIR", help="The run folder; a new one under runs/ by default.")
@click.option("--init", metavar="RUN", help="Start from a trained model.")
@flags.flags(TrainingOptions)
@flags.flags(ModelOptions)
@flags.flags(BackendOptions, without=["extra_shots"])
@flags.profile
@flags.dry_run
@flags.as_json
def train(data: str, out: str | None, as_json: bool, **options: Any) -> None:
    """Train a classifier, and write a run folder.

    DATA is a table, a file of sentences, or one of donut, circle, three-circles, annulus, food-it.
    """
    _print_run(qexec.train(data, out=out or True, progress=True, **flags.given(options)), as_json)


@click.command()
@click.argument("run")
@flags.flags(RunOptions, only=[*MAY_CHANGE, "device_option"])
@flags.dry_run
@flags.as_json
def resume(run: str, as_json: bool, **options: Any) -> None:
    """Continue an interrupted or capped run, or extend a finished one."""
    _print_run(qexec.resume(run, progress=True, **flags.given(options)), as_json)


def _print_run(run: Any, as_json: bool) -> None:
    if isinstance(run, qexec.Forecast):
        print_forecast(run, as_json)
    elif as_json:
        print_json(run.summary)
    else:
        print_facts(_short(run.summary))


def _short(summary: dict[str, Any]) -> dict[str, Any]:
    names = "run", "backend", "steps", "best_step", "cost", "train_accuracy", "test_accuracy"
    facts = {name: summary[name] for name in names}
    facts["majority_class"] = summary["majority_accuracy"]
    if summary["status"] != "finished":
        facts["steps"] = f"{summary['steps']} ({summary['status']})"
    if (summary["survival"] or 1) < NO_LOSS or summary["empty_rows"]:
        facts |= {name: summary[name] for name in ("survival", "empty_rows")}
    facts["scored_rows"] = summary["settings"].get("scored_rows")
    spending = [
        "jobs",
        "shots",
        "training_shots",
        "qpu_seconds",
        "billed_seconds",
        "unbilled_seconds",
    ]
    return (
        facts | {name: summary[name] or None for name in spending} | {"seconds": summary["seconds"]}
    )


COMMANDS = [train, resume]
