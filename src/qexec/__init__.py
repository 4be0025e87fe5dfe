"""Train quantum classifiers, and run them exactly, by shots or on a device."""

import importlib
from typing import Any

from qexec.errors import BudgetError, ExecutionError, InputError, QexecError, QexecWarning

# Imported on first use, so that `import qexec` and `qexec --help` load no heavy library.
_HOMES = {
    "Agreement": "checking.Agreement",
    "Backend": "backends.base.Backend",
    "Classifier": "classifier.Classifier",
    "Evaluation": "results.Evaluation",
    "Forecast": "backends.forecast.Forecast",
    "Prediction": "results.Prediction",
    "Progress": "training.step.Progress",
    "QuantumClassifier": "estimator.QuantumClassifier",
    "Result": "execution.Result",
    "Run": "runs.session.Run",
    "Sweep": "sweeps.running.Sweep",
    "backend": "backends.session.backend",
    "check": "checking.check",
    "dataset": "datasets.builtin.builtin",
    "from_lambeq": "lambeq_weights.from_lambeq",
    "load": "classifier.load_classifier",
    "resume": "runs.resuming.resume",
    "run": "execution.run",
    "sweep": "sweeps.running.sweep",
    "to_lambeq": "lambeq_weights.to_lambeq",
    "train": "runs.starting.train",
    "write_report": "report.page.write_report",
}

__all__ = ["BudgetError", "ExecutionError", "InputError", "QexecError", "QexecWarning"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qexec' has no attribute {name!r}")
    module, _, attribute = _HOMES[name].rpartition(".")
    return getattr(importlib.import_module(f"qexec.{module}"), attribute)


def __dir__() -> list[str]:
    return sorted([*__all__, *_HOMES])
