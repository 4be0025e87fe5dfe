"""Templates and gates, to and from their stored form. Reading raises `ValueError` for damage."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from qexec.circuits.observables import LETTERS, Observables
from qexec.circuits.template import Gate, Template, Wait
from qexec.errors import InputError
from qexec.formats.schema import distinct, require
from qexec.formats.templates import StoredGate, StoredObservables, StoredTemplate
from qexec.support.imports import import_in_turn

# Qubits and angles of the gates that run without pytket, which is slow to import.
_SIZES = {
    **dict.fromkeys(("X", "Y", "Z", "H", "S", "Sdg", "T", "Tdg"), (1, 0)),
    **dict.fromkeys(("V", "Vdg", "SX", "SXdg", "noop", "Measure", "Reset"), (1, 0)),
    **dict.fromkeys(("Rx", "Ry", "Rz"), (1, 1)),
    **dict.fromkeys(("CX", "CZ", "SWAP"), (2, 0)),
    **dict.fromkeys(("CRx", "CRz", "ZZPhase"), (2, 1)),
}


def template_to_json(template: Template) -> dict[str, Any]:
    """A template as the JSON of its stored form."""
    return store_template(template).model_dump(mode="json", exclude_defaults=True)


def template_from_json(stored: dict[str, Any]) -> Template:
    """The template that `template_to_json` wrote."""
    return restore_template(StoredTemplate.model_validate(stored))


def store_template(template: Template) -> StoredTemplate:
    """A template in its stored form."""
    return StoredTemplate(
        n_qubits=template.n_qubits,
        gates=store_gates(template.gates),
        readout=template.readout,
        postselect=template.postselect,
        n_bits=template.n_bits,
        barriers_hold=template.barriers_hold,
        observed=_store_observables(template.observed) if template.observed else None,
    )


def restore_template(stored: StoredTemplate) -> Template:
    """The template that was stored, once checked."""
    try:
        return Template(
            n_qubits=stored.n_qubits,
            gates=restore_gates(stored.gates, stored.n_bits),
            readout=stored.readout,
            postselect=stored.postselect,
            n_bits=stored.n_bits,
            barriers_hold=stored.barriers_hold,
            observed=_restore_observables(stored.observed, len(stored.readout))
            if stored.observed
            else None,
        )
    except InputError as error:  # In a file, this is damage and no fault of the user's circuit.
        raise ValueError(str(error)) from None


def _store_observables(observed: Observables) -> StoredObservables:
    return StoredObservables(
        products=tuple("".join(LETTERS[at] for at in row) for row in observed.letters.tolist()),
        weights=observed.weights.tolist(),
        reaches=observed.reaches.tolist(),
        constants=observed.constants.tolist(),
    )


def _restore_observables(stored: StoredObservables, width: int) -> Observables:
    letters = np.array([[*map(LETTERS.index, product)] for product in stored.products], np.uint8)
    weights, reaches, constants = map(np.array, (stored.weights, stored.reaches, stored.constants))
    fits = letters.shape == (len(weights), width) and letters.any(0).all()
    require(
        fits and weights.shape[1:] == reaches.shape == constants.shape, "its observables do not fit"
    )
    return Observables(letters, weights, reaches, constants)


def store_gates(gates: Iterable[Gate]) -> tuple[StoredGate, ...]:
    """Gates in their stored form."""
    return tuple(
        (g.name, g.qubits, g.angles, g.bit, g.condition, g.wait and (g.wait.amount, g.wait.unit))
        for g in gates
    )


def restore_gates(stored: Sequence[StoredGate], n_bits: int) -> tuple[Gate, ...]:
    """The gates that were stored, if each is one that a circuit with `n_bits` can hold."""
    gates = []
    for name, qubits, angles, bit, condition, wait in stored:
        bits = [at for at, _ in condition] + ([] if bit is None else [bit])
        require(distinct(qubits), f"a {name!r} gate has one qubit twice")
        require(all(at < n_bits for at in bits), f"a {name!r} gate has a bit outside the circuit")
        require((bit is not None) == (name == "Measure"), "measurements alone must write a bit")
        require(wait is None or name == "Barrier", f"a {name!r} gate has a wait")
        pause = wait and Wait(amount=wait[0], unit=wait[1])
        gates.append(Gate(name, qubits, angles, bit=bit, condition=condition, wait=pause))
    for name, n_qubits, n_angles in sorted({(g.name, len(g.qubits), len(g.angles)) for g in gates}):
        require(
            _exists(name, n_qubits, n_angles),
            f"there is no gate {name!r} with {n_qubits} qubits and {n_angles} angles",
        )
    return tuple(gates)


def _exists(name: str, n_qubits: int, n_angles: int) -> bool:
    if name == "Barrier":
        return n_qubits > 0 and not n_angles
    if name in _SIZES:
        return _SIZES[name] == (n_qubits, n_angles)
    pytket = import_in_turn("pytket")
    circuit = pytket.Circuit(n_qubits)
    try:
        circuit.add_gate(pytket.OpType[name], [0.25] * n_angles, list(range(n_qubits)))
    except (LookupError, RuntimeError, TypeError, ValueError):
        return False
    ops = [command.op for command in circuit.get_commands()]
    return name != "Collapse" and len(ops) == 1 and ops[0].is_gate()
