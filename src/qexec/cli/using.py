"""The commands that run a trained model or a circuit."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import qexec
from qexec.cli.flags import as_json, flags
from qexec.cli.output import cell, print_csv, print_json, print_result
from qexec.errors import InputError, listing
from qexec.options.keywords import (
    CheckKeywords,
    EvaluateKeywords,
    InferKeywords,
    RunKeywords,
)
from qexec.support.display import NO_LOSS

_embeddings = click.option(
    "--embeddings",
    metavar="NAME|FILE",
    help="Where the model's word vectors are now, if they have moved.",
)


@click.command()
@click.argument("run")
@click.argument("data")
@_embeddings
@flags(EvaluateKeywords)
def evaluate(run: str, data: str, embeddings: str | None, as_json: bool, **options: Any) -> None:
    """Score a trained model on labelled data, and keep the scores in its run folder."""
    folder = Path(run).parent if Path(run).name == "model.json" else Path(run)
    save = folder if (folder / "run.json").is_file() else None
    print_result(_predictor(run, embeddings).evaluate(data, save=save, **options), as_json)


def _predictor(run: str, embeddings: str | None) -> Any:
    model = qexec.load(run, embeddings=embeddings)
    if not hasattr(model, "infer"):
        raise InputError(f"{run} is not a classifier or a regressor, so it takes no data.")
    return model


@click.command()
@click.argument("run")
@click.argument("data")
@_embeddings
@flags(InferKeywords)
def predict(run: str, data: str, embeddings: str | None, as_json: bool, **options: Any) -> None:
    """Write each row's label and class probabilities, or its value, as CSV.

    On shots, kept is the surviving shots, and low and high bound the label's probability at 95%.
    A value comes with its standard error.
    A row in which nothing survives post-selection gets no label.
    """
    result = _predictor(run, embeddings).infer(data, **options)
    if isinstance(result, qexec.Forecast):
        print_result(result, as_json)
    elif isinstance(result, qexec.Estimates):
        _print_estimates(result, as_json)
    elif as_json:
        labels = result.labels.astype(object)
        labels[result.empty] = None
        facts = {name: getattr(result, name) for name in ("probabilities", "kept", "survival")}
        bounds = dict(zip(("low", "high"), result.interval or (None, None), strict=True))
        print_json(
            {"classes": result.classes, "labels": labels} | facts | bounds | asdict(result.spent)
        )
    else:
        _print_predictions(result)


def _print_estimates(result: Any, as_json: bool) -> None:
    values, errors = (column.astype(object) for column in (result.values, result.errors))
    values[result.empty] = errors[result.empty] = None
    if as_json:
        facts = {"values": values, "errors": errors, "kept": result.kept}
        print_json(facts | {"survival": result.survival} | asdict(result.spent))
        return
    columns = {"value": values}
    if result.kept is not None:
        columns |= {"standard_error": errors, "kept": result.kept}
    if result.survival.min() < NO_LOSS:
        columns["survival"] = result.survival
    print_csv(columns, [*columns.values()])


def _print_predictions(result: Any) -> None:
    import numpy as np

    chosen = np.arange(len(result.probabilities)), result.probabilities.argmax(1)
    header = ["label", *(f"p({label})" for label in result.classes)]
    labels = np.array([*map(cell, result.classes)], object)[chosen[1]]
    columns = [np.where(result.empty, "", labels), *result.probabilities.T]
    if result.interval is not None:
        header += ["kept", "low", "high"]
        columns += [result.kept, *(bound[chosen] for bound in result.interval)]
    if result.survival.min() < NO_LOSS:
        header, columns = [*header, "survival"], [*columns, result.survival]
    print_csv(header, columns)


@click.command()
@click.argument("run")
@click.argument("data")
@_embeddings
@flags(CheckKeywords)
def check(run: str, data: str, embeddings: str | None, as_json: bool, **options: Any) -> int:
    """Compare shots (aer by default) with exact simulation. Exit 1 if they differ."""
    result = qexec.check(_predictor(run, embeddings), data, **options)
    print_result(result, as_json)
    return int(isinstance(result, qexec.Agreement) and not result.agrees)


OBSERVABLE_HELP = "Pauli terms, one on each line as in 0.5 X0 X1, or pytket's JSON of them."
values_file = click.option(
    "--values",
    metavar="FILE",
    help="A table with a column for each symbol, or the folder of a minimize run.",
)


def circuit_and_values(circuit: str, values: str | None) -> tuple[Any, Any]:
    """A circuit file and a file of its symbols' values, as the calls take them."""
    from qexec.circuit_files.given import as_pytket
    from qexec.datasets.values import read_values

    parsed = as_pytket(circuit)
    symbols = sorted(symbol.name for symbol in parsed.free_symbols())
    if symbols and values is None:
        raise InputError(f"{circuit} has the symbols {listing(symbols)}. Pass --values FILE.")
    if values and Path(values).is_dir():
        from qexec.api.loading import load_trained

        return parsed, load_trained(values).parameters
    return parsed, read_values(values, symbols) if values else None


@click.command()
@click.argument("circuit")
@values_file
@click.option("--observable", metavar="FILE", multiple=True, help=f"{OBSERVABLE_HELP} Repeatable.")
@flags(RunKeywords)
def run(
    circuit: str, values: str | None, observable: tuple[str, ...], as_json: bool, **options: Any
) -> None:
    """Execute a pytket JSON or OpenQASM file for each row of values, and write CSV.

    The columns are the probabilities or, with --observable, expectation values.
    """
    parsed, table = circuit_and_values(circuit, values)
    if observable:
        if options.pop("readout") is not None:
            raise InputError("An observable names its own qubits. Leave out --readout.")
        _print_expectations(qexec.expect(parsed, observable, table, **options), observable, as_json)
        return
    result = qexec.run(parsed, table, **options)
    if isinstance(result, qexec.Forecast):
        print_result(result, as_json)
        return
    count = result.probabilities.shape[1]
    outcomes = [format(outcome, f"0{count.bit_length() - 1}b") for outcome in range(count)]
    if as_json:
        logarithms = [
            value if value > -math.inf else None for value in result.log_survival.tolist()
        ]
        print_json({"outcomes": outcomes} | result._asdict() | {"log_survival": logarithms})
    else:
        kept = {} if result.counts is None else {"kept": result.counts.sum(1)}
        header = [*(f"p({outcome})" for outcome in outcomes), "survival", *kept]
        print_csv(header, [*result.probabilities.T, result.survival, *kept.values()])


def _print_expectations(result: Any, names: tuple[str, ...], as_json: bool) -> None:
    import numpy as np

    if isinstance(result, qexec.Forecast):
        print_result(result, as_json)
    elif as_json:
        known = {
            name: np.where(np.isnan(part), None, part) for name, part in result._asdict().items()
        }
        print_json({"observables": names} | known)
    else:
        header = [f"{kind}({name})" for name in names for kind in ("value", "error")]
        columns = np.stack(result[:2], axis=2).reshape(len(result.values), -1).T
        print_csv([*header, "survival"], [*columns, result.survival])


@click.command()
@as_json
def backends(as_json: bool) -> None:
    """List backends and devices, and what each needs in order to work here."""
    from qexec.backends.catalog import list_backends

    entries = list_backends()
    if as_json:
        print_json({"backends": entries})
        return
    for entry in entries:
        click.echo(f"{entry['backend']}: {'ready' if entry['ready'] else 'not ready'}")
        facts = {"needs": entry["needs"], "devices": ", ".join(entry["devices"])}
        facts |= {f"{device} needs": needs for device, needs in entry["other_devices"].items()}
        for name, text in facts.items():
            if text:
                click.echo(click.wrap_text(f"{name}: {text}", 88, "  ", "    "))


COMMANDS = [evaluate, predict, check, run, backends]
