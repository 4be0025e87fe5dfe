"""Which scores each task has, and what the report calls them."""

from typing import NamedTuple


class Task(NamedTuple):
    name: str
    score: str
    """The key of its main score, which a summary has with `test_` or `train_` in front."""
    compared: tuple[str, ...]
    """The keys of a summary by which runs are compared."""
    evaluated: tuple[str, ...] = ()
    """The keys of an evaluation."""
    references: tuple[str, ...] = ()
    """The keys of what others score on the same rows."""
    explanation: str = ""
    """Of those others."""


TASKS = {
    "classification": Task(
        "classification",
        "accuracy",
        (
            *("test_accuracy", "majority_accuracy", "baseline_accuracy"),
            *("test_balanced_accuracy", "test_macro_f1", "test_auc", "train_accuracy", "cost"),
        ),
        ("accuracy", "balanced_accuracy", "macro_f1", "auc"),
        ("majority_accuracy", "baseline_accuracy"),
        "The majority class is what always guessing the commonest label would score. "
        "Logistic regression is fitted to the same training rows, on TF-IDF for text.",
    ),
    "regression": Task(
        "regression",
        "r2",
        ("test_r2", "baseline_r2", "test_rmse", "test_mae", "train_r2", "cost"),
        ("r2", "rmse", "mae"),
        ("baseline_r2",),
        "Ridge regression is fitted to the same training rows, and scored by R². "
        "Always guessing the scored rows' mean has an R² of 0.",
    ),
    "minimum": Task("minimisation", "minimum", ("minimum", "standard_error")),
}
