"""Letting the dense model's slopes learn as if its features were nearly uncorrelated.

Only the steps change, and not what they minimise. It matters most on shots, where the noise of
the features' main directions would otherwise drown the slopes of all the others.
"""

import numpy as np

from qexec.models.dense import DenseModel
from qexec.models.model import Model
from qexec.support.arrays import Array, Floats
from qexec.support.products import product
from qexec.training.problem import Split
from qexec.training.updates import Rule

_MOST_FEATURES, _MOST_ROWS = 128, 1 << 16
# Added to each direction's variance, or those with almost none would take huge steps.
_FLOOR = 0.4


def whitened(rule: Rule, model: Model, train: Split) -> Rule:
    """`rule` in whitened features. The weights may be those of many such models, in any shape."""
    if not isinstance(model, DenseModel) or model.n_features > _MOST_FEATURES:
        return rule
    matrix = _whitening(train.sample(_MOST_ROWS, 0))

    def turned(values: Floats) -> Floats:
        flat = values.reshape(-1, len(matrix))
        return product(flat, matrix.astype(flat.dtype)).reshape(values.shape)

    def update(gradient: Floats, state: list[Array], weights: Floats) -> tuple[Floats, list[Array]]:
        changes, state = rule.update(turned(gradient), state, weights)
        return turned(changes), state

    return Rule(rule.init, update)


def _whitening(train: Split) -> Floats:
    """A symmetric matrix over the bias, which it leaves alone, and the features."""
    features = train.encoded.rows.data["features"].clip(-1e6, 1e6)  # They may be unscaled.
    weights = np.ones(len(features)) if train.weights is None else train.weights
    centred = features - np.average(features, 0, weights)
    # A scaled feature has a variance of a third.
    variances, axes = np.linalg.eigh(product(centred.T * (3 * weights / weights.sum()), centred))
    factors = np.sqrt((1 + _FLOOR) / (variances.clip(0) + _FLOOR))
    matrix = np.eye(1 + len(axes))
    # The last digits of eigenvectors depend on the number of BLAS threads.
    matrix[1:, 1:] = product(axes * factors, axes.T).round(6)
    return matrix
