"""Sentences built and evaluated by lambeq alone, to test qexec's own route against."""

import numpy as np
import pytest

import qexec
from qexec.datasets.dataset import Dataset
from qexec.measurements.request import Request
from qexec.models.text_builder import build_text_model
from qexec.options.keywords import ModelKeywords
from qexec.options.parsing import parse_keywords
from qexec.support.randomness import Key

# The tagged text, each word's type, and the cups between wires: the shapes of the published sets.
_N, _ADJ, _TV = "n", "n n.l", "n.r s n.l"
SENTENCES = [
    ("cook_N stirs_TV soup_N", [_N, _TV, _N], [(0, 1), (3, 4)]),
    ("busy_ADJ cook_N stirs_TV stew_N", [_ADJ, _N, _TV, _N], [(1, 2), (0, 3), (5, 6)]),
    ("pilot_N tastes_TV hot_ADJ soup_N", [_N, _TV, _ADJ, _N], [(0, 1), (5, 6), (3, 4)]),
]
PHRASES = [
    (
        "cook_N that_RPRON stirs_TV soup_N",
        [_N, "n.r n s.l n", _TV, _N],
        [(0, 1), (4, 5), (3, 6), (7, 8)],
    ),
    (
        "soup_N that_RPRON pilot_N tastes_TV",
        [_N, "n.r n n.l.l s.l", _N, _TV],
        [(0, 1), (5, 6), (4, 7), (3, 8)],
    ),
]


def import_lambeq():
    return pytest.importorskip("lambeq", reason="needs the lambeq extra")


def texts(cases):
    return [text for text, _, _ in cases]


def lambeq_diagram(text, types, cups):
    import_lambeq()
    from lambeq.backend.grammar import Cup, Diagram, Ty, Word

    def ty(spelt):
        atoms = (atom.split(".") for atom in spelt.split())
        return Ty().tensor([Ty(name, z=z.count("r") - z.count("l")) for name, *z in atoms])

    names = [token.rpartition("_")[0] for token in text.split()]
    words = [Word(name, ty(spelt)) for name, spelt in zip(names, types, strict=True)]
    return Diagram.create_pregroup_diagram(words, [(Cup, *cup) for cup in cups])


def lambeq_diagrams(cases):
    return [lambeq_diagram(*case) for case in cases]


def numpy_model(circuits, seed=0):
    """With weights beyond one turn, where wrapping them would show."""
    model = import_lambeq().NumpyModel.from_diagrams(circuits)
    model.weights = np.random.default_rng(seed).uniform(-2, 2, len(model.symbols))
    return model


def lambeq_probabilities(model, circuits):
    """For a circuit with discards lambeq gives a density matrix, whose diagonal is wanted."""
    rows = []
    for circuit in circuits:
        output = model.get_diagram_output([circuit])[0].ravel()
        if len(output) > 2 ** len(circuit.cod):
            output = np.diag(output.reshape(2 ** len(circuit.cod), -1))
        rows.append(output / output.sum())
    return np.array(rows)


def lambeq_vectors(diagrams, values):
    """Contract diagrams after a tensor ansatz, as lambeq's own tutorial does."""
    symbols = sorted({symbol for diagram in diagrams for symbol in diagram.free_symbols})
    tensors = [values[symbol.name] for symbol in symbols]
    return np.array([d.lambdify(*symbols)(*tensors).eval(dtype=float) for d in diagrams])


def build(inputs, n_classes=2, lexicon=None, **options):
    data = Dataset(list(inputs), lexicon=lexicon)
    return build_text_model(data, n_classes, parse_keywords(ModelKeywords, options))


def batch_of(model, weights, inputs):
    return model.tally(weights, model.encode(Dataset(list(inputs))), lambda batch: batch)


def execute(batch, shots=0, **options):
    with qexec.backend(**options) as backend:
        return backend.measure(Request(batch, shots, Key(0, "test")))
