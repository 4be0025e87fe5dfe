"""The data re-uploading classifier: every angle is a bias plus a weight times one feature."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from qexec.circuits.simplify import live_slots
from qexec.circuits.template import Gate, Template
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, listing
from qexec.formats.table_models import StoredReuploading
from qexec.models.model import Rows
from qexec.models.scaling import Scaling
from qexec.models.table_model import TableModel, register_size
from qexec.options.keywords import ModelKeywords
from qexec.support.arrays import Array, Floats, Ints, row_blocks
from qexec.support.limits import MAX_GATES, check_limit

_LEAST_LAYERS, _MOST_LAYERS = 5, 24
_LAYERS_PER_ROOT_ROW = 0.64
_UPLOADS_PER_FEATURE = 4
# NumPy copies lines that are shorter than its buffer, which doubles the time of a broadcast.
_SMALL_BUFFER = 256
# BLAS shares a longer product among threads, and its rounding then depends on their number.
_ROWS_PER_PRODUCT = 8192


@dataclass(frozen=True, eq=False)
class ReuploadingModel(TableModel):
    """Angle `k` is `b[k] + w[k] * x[k mod features]`. The weights are all `b`, then all `w`."""

    kind = "re-uploading"
    schema = StoredReuploading
    rugged = True
    qubits: int
    layers: int
    n_readout: int
    scaling: Scaling

    @classmethod
    def build(cls, train: Dataset, n_classes: int, options: ModelKeywords) -> Self:
        qubits, n_readout = register_size(n_classes, options)
        scaling = Scaling.learn(train, options.get("scale") is not False)
        # More rows can fix more weights. Depth sharpens the boundary more cheaply than width.
        layers = int(np.clip(_LAYERS_PER_ROOT_ROW * len(train) ** 0.5, _LEAST_LAYERS, _MOST_LAYERS))
        model = cls(qubits, options.get("layers") or layers, n_readout, scaling)
        wanted = 1 if options.get("layers") else _UPLOADS_PER_FEATURE
        enough = model
        while enough.uploads().min() < wanted:
            enough = cls(qubits, math.ceil(enough.layers * 1.1), n_readout, scaling)
        if options.get("layers") and enough is not model:
            names = train.feature_names or range(1, len(scaling.centres) + 1)
            unseen = [name for name, n in zip(names, model.uploads(), strict=True) if not n]
            raise InputError(
                f"With --qubits {qubits} and --layers {model.layers}, features {listing(unseen)} "
                f"cannot reach the readout. Use --layers {enough.layers}, or leave it out."
            )
        return enough

    @cached_property
    def template(self) -> Template:  # type: ignore[override]
        """Gates stand in the order of pytket's `get_commands`, which numbers the angles."""
        n = self.qubits
        _check_size(n, self.layers)
        gates = []
        for layer in range(self.layers):
            gates += [Gate(name, (q,), (None,)) for name in ("Rz", "Ry", "Rz") for q in range(n)]
            if layer < self.layers - 1:
                gates += [Gate("CZ", (q % n, (q + 1) % n)) for q in range(layer, layer + n - 1, 2)]
                gates.append(Gate("Barrier", tuple(range(n))))
        return Template(n, tuple(gates), tuple(range(self.n_readout)), barriers_hold=False)

    @cached_property
    def _rounds(self) -> Ints:
        """(rounds, features, 1): the angles, in rounds that take each feature once, padded."""
        n, width = self.template.n_slots, self.n_features
        return np.arange(n + -n % width).reshape(-1, width, 1) % n

    def uploads(self) -> Ints:
        """For each feature, how many of its angles can affect the readout."""
        live = np.fromiter(live_slots(self.template), int)
        return np.bincount(live % self.n_features, minlength=self.n_features)

    def initial_weights(self, generator: np.random.Generator) -> Floats:
        """Near zero, where the boundary is smooth. Deep circuits start nearer still."""
        n, shrink = self.template.n_slots, min(1, (_MOST_LAYERS / self.layers) ** 0.5)
        return np.concatenate([generator.normal(0, 0.3, n), generator.normal(0, 0.1 * shrink, n)])

    def angles(self, weights: Array, rows: Rows) -> Array:
        # With the rows last, as the simulator has them, nothing is transposed in memory.
        (biases, factors), features = weights.reshape(2, -1), rows.data["features"].T.copy()
        with np.errstate():  # It restores the size of the buffer.
            np.setbufsize(_SMALL_BUFFER)
            products = factors[self._rounds] * features
            angles = products.reshape(self._rounds.size, features.shape[1])[: len(biases)]
            angles += biases[:, None]
        return angles.T

    def pull_back(self, weights: Floats, rows: Rows, slopes: Floats) -> Floats:
        gradient, rest = np.zeros((2, slopes.shape[1])), slopes.shape[1] % self.n_features
        whole = slopes.shape[1] - rest
        for block in row_blocks(len(slopes), _ROWS_PER_PRODUCT):
            part, features = slopes[block].T, rows.data["features"][block].T.copy()
            gradient[0] += np.einsum("ar->a", part)
            rounds = part[:whole].reshape(-1, *features.shape)
            gradient[1, :whole] += np.vecdot(rounds, features).ravel()
            gradient[1, whole:] += np.vecdot(part[whole:], features[:rest])
        return gradient.ravel()

    def parameters(self, weights: Floats) -> dict[str, float]:
        names = (f"{part}{at}" for part in "bw" for at in range(self.template.n_slots))
        return dict(zip(names, weights.tolist(), strict=True))

    def store(self) -> StoredReuploading:
        return StoredReuploading(
            qubits=self.qubits,
            layers=self.layers,
            n_readout=self.n_readout,
            scaling=self.scaling.store(),
        )

    @classmethod
    def restore(cls, stored: StoredReuploading) -> Self:
        _check_size(stored.qubits, stored.layers)
        return cls(stored.qubits, stored.layers, stored.n_readout, Scaling.restore(stored.scaling))


def _check_size(qubits: int, layers: int) -> None:
    check_limit(4 * qubits * layers, MAX_GATES, "gates")
