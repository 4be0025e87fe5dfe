"""The default model for tables: every angle is a bias plus a linear function of all features."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np

from qexec.circuits.template import Gate, Template
from qexec.datasets.dataset import Dataset
from qexec.formats.schema import require
from qexec.formats.table_models import StoredDense
from qexec.models.model import Rows
from qexec.models.scaling import Scaling
from qexec.models.table_model import TableModel, register_size
from qexec.options.keywords import FitKeywords, ModelKeywords
from qexec.support.arrays import Array, Floats, is_traced, namespace, row_blocks
from qexec.support.limits import MAX_GATES, MAX_WEIGHTS, check_limit
from qexec.support.products import product

_LEAST_LAYERS, _MOST_LAYERS = 6, 20
_LAYERS_PER_ROOT_ROW = 0.9
_FIRST_BIASES, _FIRST_SLOPES = 0.45, 0.03
# Below this length of a feature's slopes, the penalty grows like the length and not its square,
# which drives useless features out. Near zero it is rounded off.
_SPARSE_BELOW, _ROUNDED_BELOW = 0.09, 0.017
_ANGLES_AT_ONCE = 1 << 20
# An angle that hardly varies must not draw a row in.
_SLACK = 0.01


@dataclass(frozen=True, eq=False)
class DenseModel(TableModel):
    """The weights are a table with a row for each angle: its bias, and then its slopes."""

    kind = "dense"
    schema = StoredDense
    probed_pace = 0.5
    qubits: int
    layers: int
    n_readout: int
    scaling: Scaling
    penalty: float | None = None
    """Its strength. `None` until the first run that takes a step has chosen it."""
    ranges: tuple[tuple[float, float, float], ...] = ()
    """The lowest, mean and highest value of each angle on the training rows, once it is trained."""

    @classmethod
    def build(cls, train: Dataset, n_classes: int, options: ModelKeywords) -> Self:
        qubits, n_readout = register_size(n_classes, options)
        scaling = Scaling.learn(train, options.get("scale") is not False, bounded=True)
        # Many rows for each feature can fix a finer boundary, which takes depth, as classes do.
        rows = len(train) if train.weights is None else train.weights.sum()
        wanted = _LAYERS_PER_ROOT_ROW * (rows / train.inputs.shape[1]) ** 0.5
        if cast(FitKeywords, options).get("task") == "regression":
            wanted = 0  # A number has no sharp edges, and on shots each angle adds noise.
        least = _LEAST_LAYERS + 2 * min(n_readout - 1, 2)
        layers = options.get("layers") or round(np.clip(wanted, least, _MOST_LAYERS))
        return cls(qubits, layers, n_readout, scaling)

    @cached_property
    def template(self) -> Template:  # type: ignore[override]
        """Layers of Ry, Rz and a chain of CX, without the gates that cannot reach the readout."""
        n, gates = self.qubits, []
        check_limit(4 * n * self.layers, MAX_GATES, "gates")
        for to_come in reversed(range(self.layers)):
            # Each later layer carries a qubit's influence one place along the chain. Rz matters
            # only on a qubit that is turned again.
            turned, again = (min(self.n_readout + each, n) for each in (to_come, to_come - 1))
            gates += [Gate("Ry", (q,), (None,)) for q in range(turned)]
            if to_come:
                gates += [Gate("Rz", (q,), (None,)) for q in range(again)]
                gates += [Gate("CX", (q + 1, q)) for at in (0, 1) for q in range(at, turned - 1, 2)]
                gates.append(Gate("Barrier", tuple(range(n))))
        template = Template(n, tuple(gates), tuple(range(self.n_readout)), barriers_hold=False)
        check_limit(template.n_slots * (1 + self.n_features), MAX_WEIGHTS, "weights")
        return template

    @cached_property
    def units(self) -> Floats:
        """What a weight of 1 stands for, in each column of the table.

        A step moves all weights about as far. In these units, the slopes together then move an
        angle as far as its bias does, however many features there are.
        """
        return np.append(1, np.full(self.n_features, (3 / self.n_features) ** 0.5))

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        """The slopes start near zero, where the boundary is smooth."""
        spreads = np.append(_FIRST_BIASES, np.full(self.n_features, _FIRST_SLOPES))
        return generator.normal(0, spreads, (self.template.n_slots, len(spreads))).ravel()

    def _table(self, weights: Array) -> Array:
        return weights.reshape(-1, len(self.units)) * self.units

    def angles(self, weights: Array, rows: Rows) -> Array:
        # With the rows last, as the simulator has them, nothing is transposed in memory.
        table, features = self._table(weights), rows.data["features"].T
        slopes = table[:, 1:]
        angles = slopes @ features if is_traced(weights, rows) else product(slopes, features)
        angles += table[:, :1]
        return (drawn_in(angles, *np.array(self.ranges).T[..., None]) if self.ranges else angles).T

    def pull_back(self, weights: Floats, rows: Rows, slopes: Floats) -> Floats:
        assert not self.ranges, "Only a released model trains."
        biases = np.einsum("ra->a", slopes)[:, None]
        return (np.hstack([biases, product(slopes.T, rows.data["features"])]) * self.units).ravel()

    def penalty_slopes(self, weights: Floats) -> Floats:
        table = weights.reshape(-1, len(self.units))
        return (self.penalty or 0) * self.unit_penalty_slopes(table).ravel()

    def unit_penalty_slopes(self, tables: Floats) -> Floats:
        """At a strength of 1, for (..., angles, 1 + features) weights. Biases go free."""
        squares = np.einsum("...af,...af->...f", tables, tables) * self.units**2
        factors = (1 + _SPARSE_BELOW / np.sqrt(squares + _ROUNDED_BELOW**2)) * self.units**2
        factors[..., 0] = 0
        return np.asarray(tables * factors[..., None, :].astype(tables.dtype))

    def released(self) -> Self:
        return replace(self, ranges=()) if self.ranges else self

    def held(self, weights: Floats, train: Rows) -> Self:
        """Angles are periodic, so a row beyond all training rows could wrap to another class."""
        blocks = row_blocks(len(train.shapes), _ANGLES_AT_ONCE // self.template.n_slots + 1)
        parts = (self.released().angles(weights, train.take(block)) for block in blocks)
        lows, sums, highs = np.stack([(a.min(0), a.sum(0), a.max(0)) for a in parts], 1)
        ranges = np.nan_to_num([lows.min(0), sums.sum(0) / len(train.shapes), highs.max(0)])
        return replace(self, ranges=tuple(map(tuple, np.sort(ranges.T).tolist())))

    def parameters(self, weights: Floats) -> dict[str, float]:
        """`b3` is the bias of angle 3, and `w3_0` its slope in the first scaled feature."""
        table = self._table(weights)
        biases = {f"b{at}": bias for at, bias in enumerate(table[:, 0].tolist())}
        return biases | {f"w{a}_{f}": float(w) for (a, f), w in np.ndenumerate(table[:, 1:])}

    def store(self) -> StoredDense:
        return StoredDense(
            qubits=self.qubits,
            layers=self.layers,
            n_readout=self.n_readout,
            scaling=self.scaling.store(),
            penalty=self.penalty,
            ranges=self.ranges,
        )

    @classmethod
    def restore(cls, stored: StoredDense) -> Self:
        sizes, scaling = (stored.qubits, stored.layers), Scaling.restore(stored.scaling)
        model = cls(*sizes, stored.n_readout, scaling, stored.penalty, stored.ranges)
        require(len(model.ranges) in (0, model.template.n_slots), "its ranges are not its angles'")
        return model


def drawn_in(angles: Array, lows: Floats, means: Floats, highs: Floats) -> Array:
    """Move each row of (..., angles, rows) straight towards the means, until all are in range.

    Clipping each angle alone would leave a far row in a corner that no training row is near.
    """
    xp, offsets = namespace(angles), angles - means
    reach = xp.maximum(offsets / (highs - means + _SLACK), offsets / (lows - means - _SLACK))
    farthest = reach.max(-2, keepdims=True)
    return xp.where(farthest > 1, means + offsets / farthest.clip(1), angles)
