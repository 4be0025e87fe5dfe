"""How the report writes numbers, scores and settings."""

import math
from collections.abc import Sequence

NONE = "\N{EN DASH}"
_TITLES = {
    "majority_accuracy": "majority class",
    "baseline_accuracy": "logistic regression",
    "baseline_r2": "ridge regression",
    "macro_f1": "macro F1",
    "auc": "AUC",
    "r2": "R²",
    "rmse": "RMSE",
    "mae": "MAE",
    "qpu_seconds": "QPU seconds, estimated",
    "billed_seconds": "QPU seconds, billed",
}
_SHARES = "accuracy", "f1", "auc", "r2", "recall"


def number(value: float) -> str:
    """A measured figure, to four digits or in whole numbers."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def title(key: str) -> str:
    """A key of a summary as words."""
    split, _, rest = key.partition("_")
    if split in ("test", "train"):
        return f"{'test' if split == 'test' else 'training'} {title(rest)}"
    return _TITLES.get(key, setting_name(key))


def score(key: str, value: float | None) -> str:
    """A figure of a summary, with as many digits as its kind deserves."""
    if value is None:
        return NONE
    if key == "minimum":
        return f"{value:.7g}"
    return f"{value:.3f}" if key.endswith(_SHARES) and value > -10 else number(value)


def interval(ends: Sequence[float] | None) -> str:
    """Of an accuracy."""
    return "{:.3f} to {:.3f}".format(*ends) if ends else NONE


def with_error(value: float, error: float | None) -> str:
    """A minimum, to the second digit of its standard error."""
    if not error or error < 1e-9:
        return score("minimum", value)
    digits = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:,.{digits}f} ± {error:,.{digits}f}"


def counted(count: int, noun: str) -> str:
    """Such as "1 qubit" and "2 qubits"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def setting_name(name: str) -> str:
    """A keyword as words."""
    return name.replace("_", " ").replace("qpu", "QPU")


def setting_value(value: object) -> str:
    """A chosen value, in full."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.10g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
