"""The "model" object of a model file: its keys never change, and damage to it is refused."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from formats.make import angles
from pytket import Circuit, OpType

import qexec
from qexec.circuits.normalise import normalise
from qexec.circuits.stored_templates import template_from_json, template_to_json
from qexec.circuits.template import Gate, Template, Wait
from qexec.errors import InputError
from qexec.models.registry import _CLASSES, model_class

SAMPLES = Path(__file__).parent / "formats" / "1"
GONE = object()
SCALING = {"scaling": ["centres", "factors", "limits", "bends"]}
TEMPLATE = ["n_qubits", "gates", "readout", "postselect", "n_bits", "barriers_hold", "observed"]
OWN_CIRCUIT = {"template": TEMPLATE, "expressions": None} | SCALING
TEXT = {
    "reader": ["name", "model", "lexicon", "guesses", "targets", "rewrite"],
    "outputs": None,
    "vocabulary": ["words", "sizes"],
}
KEYS = {
    "dense": dict.fromkeys(["qubits", "layers", "n_readout", "penalty", "ranges"]) | SCALING,
    "re-uploading": dict.fromkeys(["qubits", "layers", "n_readout"]) | SCALING,
    "circuit": OWN_CIRCUIT | dict.fromkeys(["inputs", "trained"]),
    "function": OWN_CIRCUIT | dict.fromkeys(["symbols", "start"]),
    "variational": {"template": TEMPLATE, "expressions": None, "symbols": None},
    "sentences": TEXT
    | dict.fromkeys(["keep_cups", "meaning_size", "pace", "n_readout"])
    | {"ansatz": ["name", "widths", "layers", "fragments", "discard"]},
    "spider": TEXT | dict.fromkeys(["dimensions", "n_classes", "real_text", "meaning_size"]),
    "words": {"word": ["n_inputs", "n_qubits", "gates", "slots", "outputs", "selected"]}
    | dict.fromkeys(["merge", "n_readout", "discard", "pairs", "parser", "spreads", "stems"])
    | dict.fromkeys(["vectors", "penalty", "anchor"]),
    "embedded-sentences": {
        "sentences": [
            *("reader", "ansatz", "keep_cups", "outputs", "n_readout", "vocabulary"),
            *("meaning_size", "pace"),
        ],
        "vectors": ["kind", "name", "centre", "levels"],
        "penalty": None,
    },
}


def folder_of(kind):
    """The oldest sample of a kind of model."""
    return min(SAMPLES.parent.glob(f"*/{kind}/model.json")).parent


def sample(kind):
    return json.loads((folder_of(kind) / "model.json").read_text())


def load(content, folder):
    (folder / "model.json").write_text(json.dumps(content))
    return qexec.load(folder, **({"angles": angles} if content["kind"] == "function" else {}))


def changed(kind, path, value):
    content = parent = sample(kind)
    *above, last = "model", *path
    for key in above:
        parent = parent[key]
    if value is GONE:
        del parent[last]
    else:
        parent[last] = value
    return content


def places(node, path=()):
    yield path, node
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from places(node[key], (*path, key))


@pytest.mark.parametrize("kind", _CLASSES)
def test_the_stored_keys_are_pinned(kind):
    fields = model_class(kind).schema.model_fields.items()
    inner = {key: getattr(field.annotation, "model_fields", None) for key, field in fields}
    assert {key: found and list(found) for key, found in inner.items()} == KEYS[kind]
    stored = sample(kind)["model"]
    assert json.dumps(model_class(kind).from_json(stored).to_json()) == json.dumps(stored)


def test_a_template_stores_waits_and_loose_barriers_only_where_it_has_them():
    gates = (
        Gate("U2", (1,), (None, 0.5), condition=((0, 1),)),
        Gate("Measure", (0,), bit=0),
        Gate("Barrier", (0, 1), wait=Wait(160.0, "dt")),
    )
    template = Template(2, gates, (2,), ((1, 0),), n_bits=1, barriers_hold=False)
    stored = {
        "n_qubits": 2,
        "gates": [
            ["U2", [1], [None, 0.5], None, [[0, 1]]],
            ["Measure", [0], [], 0, []],
            ["Barrier", [0, 1], [], None, [], [160.0, "dt"]],
        ],
        "readout": [2],
        "postselect": [[1, 0]],
        "n_bits": 1,
        "barriers_hold": False,
    }
    assert template_to_json(template) == stored
    assert template_from_json(stored) == template
    assert template_from_json(stored).gates[2].wait.unit == "dt"
    del stored["barriers_hold"]
    assert template_from_json(stored).barriers_hold


def test_a_gate_is_read_exactly_when_a_circuit_can_hold_it():
    read = set()
    for name, kind in OpType.__members__.items():
        for n_qubits, n_angles in np.ndindex(5, 4):
            qubits, turns = list(range(n_qubits)), [0.25] * n_angles
            try:
                template = normalise(Circuit(4).add_gate(kind, turns, qubits)).template
            except (IndexError, RuntimeError, TypeError, ValueError):
                template = Template(4, (), ())
            if template.gates:
                assert template_from_json(template_to_json(template)) == template
                read.add(template.gates[0].name)
            elif n_qubits and name != "Barrier":
                gates = (Gate(name, tuple(qubits), tuple(turns)),)
                with pytest.raises(ValueError, match=r"no gate|must write a bit"):
                    template_from_json(template_to_json(Template(4, gates, ())))
    assert read > {"Rx", "TK2", "CnRy", "PhaseGadget", "CSWAP", "Reset"}


WORD = ("ansatz", "fragments", "0>2")


@pytest.mark.parametrize(
    ("kind", "path", "value", "cause"),
    [
        ("re-uploading", ("scaling", "factors", 1), GONE, "differ in number"),
        ("re-uploading", ("n_readout",), 3, "more qubits than it has"),
        ("re-uploading", ("layers",), 10**6, "Too many gates"),
        ("circuit", ("inputs", "x1"), 2, "past the 2 features"),
        ("circuit", ("trained", 0), "x0", "listed twice"),
        ("circuit", ("expressions", 2), "F", "unlisted symbol 'F'"),
        ("circuit", ("expressions", 2), ["Pow", "E"], "Pow has 1 arguments"),
        ("circuit", ("expressions", 2), ["sin", "E", "E"], "sin has 2 arguments"),
        ("circuit", ("expressions", 2), ["eval", "E"], "unknown operation"),
        ("circuit", ("template", "readout"), [], "reads no qubit"),
        ("circuit", ("template", "postselect", 0, 1), 2, "template.postselect.0.1"),
        ("circuit", ("template", "gates", 2, 0), "CX", "no gate 'CX' with 1 qubits"),
        ("circuit", ("template", "gates", 2, 0), "CircBox", "no gate 'CircBox'"),
        ("circuit", ("template", "gates", 2, 0), "Measure", "must write a bit"),
        ("circuit", ("template", "gates", 2, 1), [3], "outside the circuit"),
        ("circuit", ("template", "gates", 2, 4), [[0, 1]], "bit outside"),
        ("circuit", ("template", "gates", 4, 1), [1, 1], "one qubit twice"),
        ("circuit", ("template", "gates", 2), ["H", [2], [], None, [], [1, "s"]], "has a wait"),
        ("function", ("symbols", 0), "x0", "listed twice"),
        ("function", ("start", "dict", "scale", "array"), [[1, 2, 3], [4]], "differ in length"),
        ("sentences", ("n_readout",), 2, "not the width"),
        ("sentences", ("ansatz", "widths", "n"), 2, "cannot have 3 weights"),
        ("sentences", ("vocabulary", "words", 0, 0), "coder", "repeated or out of order"),
        ("sentences", (*WORD, "slots", 0, 0), 1, "cannot have 1 weights"),
        ("sentences", (*WORD, "outputs", 1), GONE, "size 0>2 is 0>1"),
        ("sentences", (*WORD, "selected"), [1], "ends twice"),
        ("spider", ("dimensions", "n"), 1, "cannot have 2 weights"),
        ("spider", ("n_classes",), 3, "not the dimension"),
    ],
)
def test_parts_that_do_not_fit_are_named(kind, path, value, cause, tmp_path):
    with pytest.raises(InputError, match=rf"model\.json is damaged \(.*{cause}"):
        load(changed(kind, path, value), tmp_path)


def test_the_order_of_keys_means_nothing(tmp_path):
    content = sample("sentences")
    vocabulary = content["model"]["vocabulary"]
    vocabulary["sizes"] = dict(reversed(vocabulary["sizes"].items()))
    expected = json.loads((SAMPLES / "sentences" / "expected.json").read_text())
    found = load(content, tmp_path).predict_proba(expected["inputs"])
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-5)


@pytest.mark.parametrize("kind", _CLASSES)
def test_a_value_that_no_model_has_is_refused_wherever_it_stands(kind, tmp_path):
    for path, old in list(places(sample(kind)["model"]))[1:]:
        values = [float("nan"), -float("inf"), 10**400, {"?": None}]
        if isinstance(old, dict):
            values.append(old | {"extra": [[]]})
        elif type(old) is int:
            values += [10**9, -(10**9), old + 0.5, str(old), True]
        elif type(old) is float:
            values += [str(old), True]
        for value in values:
            with pytest.raises(InputError, match=r"model\.json is damaged") as refusal:
                load(changed(kind, path, value), tmp_path)
            assert "\n" not in str(refusal.value)


@pytest.mark.filterwarnings("ignore::qexec.errors.QexecWarning")
@pytest.mark.parametrize("kind", _CLASSES)
def test_a_slip_gives_a_clear_error_or_a_model_that_works(kind, tmp_path):
    """A slip can make another valid model, which no reader could tell from the one meant."""
    generator, every = random.Random(0), list(places(sample(kind)["model"]))[1:]
    inputs = json.loads((folder_of(kind) / "expected.json").read_text()).get("inputs")
    refused, tries = 0, 60
    for path, old in generator.choices(every, k=tries):
        slips = [GONE, None, [], "", 0, -1, generator.choice(every)[1]]
        slips += [old + 1, old - 1] * 3 if type(old) is int else []
        slips += [old + old[-1:], old[::-1]] * 2 if isinstance(old, list | str) else []
        try:
            model = load(changed(kind, path, generator.choice(slips)), tmp_path)
            if inputs is None:
                assert np.isfinite(
                    model.model.batch(model.weights, model.split.encoded).angles
                ).all()
                continue
            probabilities = model.predict_proba(inputs)
        except InputError:
            refused += 1
        else:
            assert probabilities.shape == (len(inputs), len(model.classes))
            np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    assert tries / 2 < refused < tries
