"""Train quantum classifiers, and run them exactly, by shots or on a device."""

from typing import Any

from qexec.errors import BudgetError, ExecutionError, InputError, QexecError, QexecWarning
from qexec.support import forks as _forks  # noqa: F401  It must see a fork that precedes the first call.
from qexec.support.imports import import_in_turn as _import_in_turn

# Imported on first use, so that `import qexec` and `qexec --help` load no heavy library.
_HOMES = {
    "Agreement": "api.checking.Agreement",
    "Backend": "backends.contract.Backend",
    "Classifier": "api.classifier.Classifier",
    "Evaluation": "api.results.Evaluation",
    "Forecast": "budget.forecast.Forecast",
    "Prediction": "api.results.Prediction",
    "Progress": "training.step.Progress",
    "QuantumClassifier": "interop.scikit_learn.QuantumClassifier",
    "Result": "api.execution.Result",
    "Run": "training.loop.Run",
    "Sweep": "sweeps.running.Sweep",
    "backend": "backends.open_backend.backend",
    "check": "api.checking.check",
    "dataset": "datasets.builtin.builtin",
    "from_lambeq": "interop.lambeq_weights.from_lambeq",
    "load": "api.classifier.load_classifier",
    "resume": "api.resuming.resume",
    "run": "api.execution.run",
    "sweep": "sweeps.running.sweep",
    "to_lambeq": "interop.lambeq_weights.to_lambeq",
    "train": "api.starting.train",
    "write_report": "report.page.write_report",
}

__all__ = ["BudgetError", "ExecutionError", "InputError", "QexecError", "QexecWarning"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qexec' has no attribute {name!r}")
    module, _, attribute = _HOMES[name].rpartition(".")
    try:
        return getattr(_import_in_turn(f"qexec.{module}"), attribute)
    except InputError as missing_extra:
        return _unavailable(name, str(missing_extra))


def __dir__() -> list[str]:
    return sorted(__all__)


def _unavailable(name: str, reason: str) -> type:
    """Stands in for what needs a missing extra, so that looking at it works and using it fails."""

    def refuse(*arguments: Any, **keywords: Any) -> None:
        raise InputError(reason)

    return type(name, (), {"__doc__": reason, "__new__": refuse, "__module__": __name__})
