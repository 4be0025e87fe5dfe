"""What a plain classical model scores on a run's own rows: logistic or ridge regression.

They are scikit-learn's `LogisticRegression` and `Ridge` at their defaults, on standardised features
or on its default TF-IDF. Importing that library would take as long as a small run does.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from qexec.datasets.dataset import Dataset
from qexec.objectives.scores import class_scores, number_scores
from qexec.support.arrays import Array, Floats
from qexec.support.imports import import_in_turn
from qexec.support.randomness import Key
from qexec.training.problem import Split, WeightedDraw

# Past these, the fit takes rows drawn by weight, and the score rows drawn at random.
_MOST_FITTED_ROWS, _MOST_FITTED_PRODUCTS, _MOST_SCORED_ROWS = 50_000, 10**7, 200_000
_MOST_WORD_WEIGHTS = 400_000
_MOST_STEPS, _MEMORY, _FLAT = 200, 8, 1e-5
_WORD = re.compile(r"\b\w\w+\b")
_Loss = Callable[[Floats], tuple[Floats, Floats]]
"""From (rows, outputs) to each row's loss, and its slopes in them."""


def baseline(
    train: Dataset, fitted: Split, test: Dataset, targets: Array, n_classes: int
) -> dict[str, float | None]:
    """Its keys of a run's summary. `fitted` has the targets and weights of the training rows.

    With no classes, the targets are the Z that they stand for.
    """
    names = ["baseline_accuracy", "baseline_balanced_accuracy"] if n_classes else ["baseline_r2"]
    if not _has_extra() or not (train.kind == "table" or (_is_text(train) and _is_text(test))):
        return dict.fromkeys(names)
    n_outputs = n_classes if n_classes > 2 else 1
    train, known, weights = _affordable(train, fitted, n_outputs)
    if len(test) > _MOST_SCORED_ROWS:
        some = Key(0, "baseline").generator().permutation(len(test))[:_MOST_SCORED_ROWS]
        test, targets = test.take(some), targets[some]
    if train.kind == "table":
        ours, theirs = _standardised(train.inputs, test.inputs, weights)
    else:
        ours, theirs = _tf_idf(train.inputs, test.inputs, _MOST_WORD_WEIGHTS // n_outputs)
    loss = _logistic(known, n_classes) if n_classes else _squared(known.clip(-1, 1))
    fit = _fitted(ours, weights, loss, n_outputs)
    outputs = theirs @ fit[1:] + fit[0]
    if not n_classes:
        return {names[0]: number_scores(targets, outputs[:, 0], test.weights).r2}
    chosen = np.eye(n_classes, dtype=bool)[_by_class(outputs).argmax(1)]
    scores = class_scores(targets, chosen, np.zeros(len(test), bool), test.weights)
    return dict(zip(names, (scores.accuracy, scores.balanced_accuracy), strict=True))


def _has_extra() -> bool:
    """The baseline is part of the `sklearn` extra."""
    try:
        return find_spec("sklearn") is not None
    except (ImportError, ValueError):
        return False


def _is_text(data: Dataset) -> bool:
    """Diagrams and circuits are not."""
    return all(isinstance(row, str | tuple) for row in data.inputs)


def _affordable(train: Dataset, fitted: Split, n_outputs: int) -> tuple[Dataset, Array, Floats]:
    weights = np.ones(len(train)) if fitted.weights is None else fitted.weights
    width = train.inputs.shape[1] if train.kind == "table" else 20
    most = int(np.clip(_MOST_FITTED_PRODUCTS / width / n_outputs**0.5, 1000, _MOST_FITTED_ROWS))
    if len(train) <= most:
        return train, fitted.targets, weights
    rows = WeightedDraw(fitted.targets, weights, 0).rows(most, 0)
    return train.take(rows), fitted.targets[rows], np.ones(most)


def _standardised(train: Floats, test: Floats, weights: Floats) -> tuple[Floats, Floats]:
    size = np.abs(train).max(0).clip(min=1e-300)  # So that no square overflows.
    mean = np.average(train / size, 0, weights)
    deviation = np.average((train / size - mean) ** 2, 0, weights) ** 0.5
    deviation[deviation < 1e-14] = np.inf
    with np.errstate(over="ignore"):
        ours, theirs = (((x / size).clip(-1e30, 1e30) - mean) / deviation for x in (train, test))
    return ours, theirs


def _tf_idf(train: Sequence[Any], test: Sequence[Any], most_words: int) -> tuple[Any, Any]:
    """Each side of a pair has columns of its own."""
    sparse = import_in_turn("scipy.sparse")
    ours, theirs = ([*map(_word_counts, rows)] for rows in (train, test))
    common = Counter(word for row in ours for word in row).most_common(most_words)
    columns = {word: column for column, (word, _) in enumerate(common)}
    rarity = 1 + np.log((1 + len(ours)) / (1 + np.array([count for _, count in common])))

    def matrix(rows: list[Counter[Any]]) -> Any:
        entries = [
            (at, columns[word], count)
            for at, row in enumerate(rows)
            for word, count in row.items()
            if word in columns
        ]
        row, column, counts = np.array(entries, int).reshape(-1, 3).T
        values = counts * rarity[column]
        values /= np.sqrt(np.bincount(row, values**2))[row]
        return sparse.csr_array((values, (row, column)), (len(rows), len(columns)))

    return matrix(ours), matrix(theirs)


def _word_counts(row: Any) -> Counter[tuple[int, str]]:
    sides = enumerate([row] if isinstance(row, str) else row)
    return Counter((side, word) for side, text in sides for word in _WORD.findall(text.lower()))


def _by_class(outputs: Floats) -> Floats:
    """Two classes have one output, which is the second's."""
    return outputs if outputs.shape[1] > 1 else np.hstack([np.zeros_like(outputs), outputs])


def _logistic(labels: Array, n_classes: int) -> _Loss:
    is_label = labels[:, None] == np.arange(n_classes)

    def loss(outputs: Floats) -> tuple[Floats, Floats]:
        logits = _by_class(outputs)
        logits = logits - logits.max(1, keepdims=True)
        odds = np.exp(logits)
        total = odds.sum(1)
        slopes = odds / total[:, None] - is_label
        return np.log(total) - logits[is_label], slopes[:, -outputs.shape[1] :]

    return loss


def _squared(targets: Floats) -> _Loss:
    return lambda outputs: ((outputs[:, 0] - targets) ** 2 / 2, outputs - targets[:, None])


def _fitted(features: Any, weights: Floats, loss: _Loss, n_outputs: int) -> Floats:
    """(1 + features, outputs), with the intercepts first, which alone are not penalised."""
    total, transposed = weights.sum(), features.T

    def cost(point: Floats) -> tuple[float, Floats]:
        losses, slopes = loss(features @ point[1:] + point[0])
        slopes = slopes * weights[:, None]
        gradient = np.vstack([slopes.sum(0), transposed @ slopes + point[1:]])
        return (weights @ losses + (point[1:] ** 2).sum() / 2) / total, gradient / total

    return _minimum(cost, np.zeros((1 + features.shape[1], n_outputs)))


def _minimum(cost: Callable[[Floats], tuple[float, Floats]], point: Floats) -> Floats:
    """By L-BFGS, for a convex cost. SciPy's takes longer to import than this does to run."""
    (value, gradient), memory = cost(point), list[tuple[Floats, Floats, float]]()
    for _ in range(_MOST_STEPS):
        if np.abs(gradient).max() < _FLAT:
            break
        step, parts = -gradient, []
        for move, turn, curvature in reversed(memory):
            parts.append(np.vdot(move, step) / curvature)
            step = step - parts[-1] * turn
        if memory:
            step = step * memory[-1][2] / np.vdot(memory[-1][1], memory[-1][1])
        for (move, turn, curvature), part in zip(memory, reversed(parts), strict=True):
            step = step + (part - np.vdot(turn, step) / curvature) * move
        while (found := cost(point + step))[0] > value + 1e-4 * np.vdot(gradient, step):
            step = step / 2
        turn = found[1] - gradient
        if (curvature := float(np.vdot(step, turn))) <= 0:
            break
        memory, point, (value, gradient) = [*memory, (step, turn, curvature)], point + step, found
        del memory[:-_MEMORY]
    return point
