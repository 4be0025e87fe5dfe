"""The trained boxes of the sequence and tree readers. Each is the identity at zero angles."""

from collections.abc import Iterable
from dataclasses import replace

from qexec.circuits.template import Gate
from qexec.errors import InputError
from qexec.text.ansatz import CUSTOM, Ansatz
from qexec.text.diagram import Box, Diagram
from qexec.text.fragment import Fragment, Slot
from qexec.text.types import SENTENCE

DEFAULT_ANSATZ = "sim4"
_INVERSES = {"S": "Sdg", "Sdg": "S", "T": "Tdg", "Tdg": "T"}


def box_on(n_wires: int, ansatz: Ansatz) -> Fragment:
    """The ansatz's circuit for a box with so many sentence wires in, and as many out."""
    n_qubits = ansatz.width((SENTENCE,) * n_wires)
    # On one qubit, these are all the same three rotations.
    is_euler = n_qubits == 1 and ansatz.name not in (CUSTOM, "strongly-entangling")
    if ansatz.name == DEFAULT_ANSATZ or is_euler:
        return sim4(n_qubits, ansatz.layers)
    box = ansatz.fragment(_box(n_wires))
    if box.n_qubits != n_qubits or box.outputs != tuple(range(n_qubits)) or not box.slots:
        raise InputError(
            "A word must turn its own qubits by trained angles, and this ansatz adds qubits, swaps "
            "them or has no angles. Use another, or --reader cups or stairs."
        )
    return replace(box, gates=box.gates + _undoing_fixed_gates(box.gates))


def check_ignores_words(ansatz: Ansatz, words: Iterable[str]) -> None:
    """Refuse a user's ansatz that would give some word a box of its own."""
    given = ansatz.instance
    is_lambeqs = type(given).__module__.startswith("lambeq.")
    if given is not None and not (is_lambeqs and isinstance(given.n_ancillas, int)):
        ansatz.check_ignores_words(Diagram((_box(1),), (word,)) for word in words)


def sim4(n_qubits: int, layers: int) -> Fragment:
    """Circuit 4 of Sim, Johnson and Aspuru-Guzik, as lambeq has it. lambeq is slow to import."""
    qubits = tuple(range(n_qubits))
    layer = [Gate(name, (qubit,), (None,)) for name in ("Rx", "Rz") for qubit in qubits]
    layer += [Gate("CRx", (qubit, qubit + 1), (None,)) for qubit in qubits[:-1]]
    gates = layer * layers if n_qubits > 1 else [*layer, layer[0]]
    slots = tuple(Slot(at, 1.0) for at in range(len(gates)))
    return Fragment(n_qubits, n_qubits, tuple(gates), slots, qubits, ())


def _box(n_wires: int) -> Box:
    return Box("word", 0, (SENTENCE,) * n_wires, (SENTENCE,) * n_wires)


def _undoing_fixed_gates(gates: Iterable[Gate]) -> tuple[Gate, ...]:
    """Left in, they would make a word's effect depend on how many others follow it."""
    fixed = [gate for gate in gates if None not in gate.angles]
    return tuple(
        Gate(_INVERSES.get(name, name), qubits, tuple(-(angle or 0) for angle in angles))
        for name, qubits, angles, *_ in reversed(fixed)
    )
