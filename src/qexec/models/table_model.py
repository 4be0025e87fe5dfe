"""What the models of numeric features share."""

from qexec.circuits.template import Template
from qexec.datasets.dataset import Dataset
from qexec.models.model import Encoded, QuantumModel
from qexec.models.scaling import Scaling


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
