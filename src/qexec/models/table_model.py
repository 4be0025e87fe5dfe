"""What the models of numeric features share."""

from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.errors import InputError
from qexec.models.model import Encoded, QuantumModel, readout_width
from qexec.models.scaling import Scaling
from qexec.options.keywords import ModelKeywords

_LEAST_QUBITS = 2


class TableModel(QuantumModel):
    """One circuit serves every row."""

    scaling: Scaling
    template: Template

    @property
    def n_features(self) -> int:
        return len(self.scaling.centres)

    @property
    def n_outcomes(self) -> int:
        return self.template.n_outcomes

    def encode(self, data: Dataset) -> Encoded:
        return Encoded((self.template,), self.scaling.rows(data))


def register_size(n_classes: int, options: ModelKeywords) -> tuple[int, int]:
    """The qubits of a built-in circuit, and how many of them are read."""
    n_readout = readout_width(n_classes)
    qubits = options.get("qubits") or max(_LEAST_QUBITS, n_readout)
    if qubits < n_readout:
        raise InputError(f"{n_classes} classes need at least --qubits {n_readout}.")
    return qubits, n_readout
