"""Writes the samples of the current format version. Run it once for each new version.

The samples of a released version are never written again: they stand for users' stored files.
"""

import json
from pathlib import Path

import numpy as np
from pytket import Circuit
from sympy import Symbol, sin

import qexec
from qexec.formats.versions import FORMAT_VERSION

POINTS = np.random.default_rng(0).normal(3, 2, (12, 2))
LABELS = ["red", "green", "blue"] * 4
SENTENCES = [
    "cook_N stirs_TV soup_N",
    "cook_N stirs_TV hot_ADJ soup_N",
    "coder_N fixes_TV code_N",
    "tired_ADJ coder_N fixes_TV code_N",
]
CIRCUIT = Circuit(3).Ry(Symbol("w[0]") * sin(Symbol("x0")), 0).H(2).CRz(Symbol("E"), 0, 2).H(2)
CIRCUIT.Ry(Symbol("x1") + Symbol("E"), 1).CX(1, 0)


def angles(weights, row):
    return weights["scale"] * row[0] + weights["shifts"][0]


def cases():
    own = {"circuit": CIRCUIT, "postselect": {2: 0}}
    start = {"scale": np.full(4, 0.1), "shifts": [np.linspace(0.1, 0.4, 4)]}
    tables = {
        "re-uploading": {"layers": 3, "shots": 8, "directions": 2, "cost": "brier", "patience": 9},
        "circuit": own | {"class_weight": {"red": 2}},
        "function": own | {"angles": angles, "init": start},
    }
    for name, options in tables.items():
        ansatz = {"ansatz": name} if name == "re-uploading" else {}
        yield name, POINTS.tolist(), LABELS, options | ansatz
    yield "regression", POINTS.tolist(), POINTS.prod(1).tolist(), {"task": "regression"}
    newton = {"optimizer": "gauss-newton", "layers": 2, "holdout": 0}
    yield "gauss-newton", POINTS.tolist(), LABELS, newton
    kinds = ["clay", "sand", None, "peat"] * 3
    mixed = [
        [x if x > 2 else None, kind, y] for (x, y), kind in zip(POINTS.tolist(), kinds, strict=True)
    ]
    yield "dense", mixed, LABELS, {"holdout": 0}
    for name, ansatz in ("sentences", "iqp"), ("spider", "spider"):
        yield name, SENTENCES, [1, 1, 0, 0], {"ansatz": ansatz}
    vectors = {"embeddings": Path(__file__).with_name("vectors.txt")}
    yield "embedded-sentences", SENTENCES, [1, 1, 0, 0], vectors
    yield "words", SENTENCES, [2, 1, 0, 0], vectors | {"reader": "sequence"}
    pairs = list(zip(SENTENCES, SENTENCES[::-1], strict=True))
    yield "tree-pairs", pairs, [1, 1, 0, 0], {"reader": "tree"}


def answers(model, inputs):
    """Probabilities or, from a regressor, the values as Z."""
    if model.task == "regression":
        return model.scaling.as_z(model.predict(inputs))
    return model.predict_proba(inputs)


def write_minimum():
    out = Path(str(FORMAT_VERSION), "variational")
    given = CIRCUIT, {"X0 Y1": 0.5, "Z0": -1.0, "": 2.0}
    options = {"postselect": {2: 0}, "optimizer": "shift"}
    run = qexec.minimize(*given, steps=3, out=out, **options)
    extended = qexec.minimize(*given, steps=5, **options)
    expected = {"parameters": run.parameters, "after_five_steps": extended.minimum}
    (out / "lock").unlink(missing_ok=True)
    (out / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_minimum()
    for name, inputs, labels, options in cases():
        out = Path(str(FORMAT_VERSION), name)
        model = qexec.train(inputs, labels, steps=3, out=out, **options).model
        extended = qexec.train(inputs, labels, steps=5, **options).model
        expected = {
            "inputs": inputs,
            "labels": model.predict(inputs).tolist(),
            "probabilities": answers(model, inputs).tolist(),
            "after_five_steps": answers(extended, inputs).tolist(),
        }
        (out / "lock").unlink(missing_ok=True)
        (out / "expected.json").write_text(json.dumps(expected) + "\n")
        stored = (out / "model.json").read_text()  # It names its vectors by their whole path.
        (out / "model.json").write_text(stored.replace(f"{Path(__file__).resolve().parent}/", ""))
