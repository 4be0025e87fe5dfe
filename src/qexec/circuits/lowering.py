"""Every gate as rotations about Pauli axes, CX and CZ, with angles affine in the gate's own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from qexec.circuits.angles import Affine
from qexec.circuits.template import Gate, Template, Wait
from qexec.errors import InputError
from qexec.support.forks import check_jax_usable
from qexec.support.imports import import_in_turn

ROTATIONS = frozenset({"Rx", "Ry", "Rz", "ZZPhase"})
_KEPT = ROTATIONS | {"CX", "CZ", "SWAP", "Measure", "Reset"}
# Half-turns about Z, then Y, then Z. Journals recognise a paid job by these very values.
_EULER_ANGLES = {
    "X": (0.0, 1.0, -1.0), "Y": (0.0, 1.0, 0.0), "Z": (1.0, 0.0, 0.0), "H": (1.0, 0.5, 0.0),
    "S": (0.5, 0.0, 0.0), "Sdg": (-0.5, 0.0, 0.0), "T": (0.25, 0.0, 0.0), "Tdg": (-0.25, 0.0, 0.0),
    "V": (0.5, 0.5, -0.5), "Vdg": (-0.5, 0.5, 0.5),
    "SX": (0.5, 0.5, -0.5), "SXdg": (-0.5, 0.5, 0.5),
}  # fmt: skip


class Op(NamedTuple):
    """A basic gate or a barrier. Only rotations use `angle`."""

    name: str
    qubits: tuple[int, ...]
    angle: Affine = Affine()
    bit: int | None = None
    condition: tuple[tuple[int, int], ...] = ()
    wait: Wait | None = None


class Rewritten(NamedTuple):
    """A template, and each of its slots in terms of those of the template it came from."""

    template: Template
    angles: tuple[Affine, ...]


def gate_angles(template: Template) -> Iterator[tuple[Gate, list[Affine]]]:
    """Each gate, with its angles as constants and slots."""
    slots = count()
    for gate in template.gates:
        yield gate, [Affine.slot(next(slots)) if a is None else Affine(a) for a in gate.angles]


def lower(template: Template, barriers: bool = False) -> Iterator[Op]:
    """The same circuit up to a global phase. Barriers and delays go, unless asked for."""
    for gate, angles in gate_angles(template):
        if barriers and gate.name == "Barrier":
            # A barrier orders gates before any bit is known, so only a delay can be conditional.
            condition = gate.condition if gate.wait else ()
            yield Op(gate.name, gate.qubits, condition=condition, wait=gate.wait)
        for op in decomposition(gate.name, len(gate.qubits), len(angles)):
            qubits = tuple(gate.qubits[position] for position in op.qubits)
            yield Op(op.name, qubits, op.angle.substituted(angles), gate.bit, gate.condition)


def rewritten(template: Template, ops: Iterable[Op], **changes: Any) -> Rewritten:
    """`template` with `ops` for its gates, each variable angle in a fresh slot."""
    gates, angles = [], []
    for op in ops:
        value = None if op.angle.terms else op.angle.constant
        values = (value,) if op.name in ROTATIONS else ()
        gates.append(Gate(op.name, op.qubits, values, op.bit, op.condition, op.wait))
        angles += [op.angle] * (value is None)
    return Rewritten(replace(template, gates=tuple(gates), **changes), tuple(angles))


@cache
def decomposition(name: str, n_qubits: int, n_angles: int) -> Sequence[Op]:
    """One gate on qubits 0, 1, ... as basic gates. Slot `i` is the gate's angle `i`."""
    first = Affine.slot(0)
    if name in ("Barrier", "noop"):
        return []
    if name in _KEPT:
        return [Op(name, tuple(range(n_qubits)), first if n_angles else Affine())]
    if name in _EULER_ANGLES:
        turns = zip(("Rz", "Ry", "Rz"), _EULER_ANGLES[name], strict=True)
        return [Op(axis, (0,), Affine(angle)) for axis, angle in turns if angle]
    if name == "CRz":
        return [Op("Rz", (1,), first.scaled(0.5)), Op("ZZPhase", (0, 1), first.scaled(-0.5))]
    if name == "CRx":
        before, after = (Op("Ry", (1,), Affine(angle)) for angle in (-0.5, 0.5))
        return [before, *decomposition("CRz", 2, 1), after]
    return rebased(name, n_qubits, n_angles, ROTATIONS | {"CX", "CZ"})


@cache
def import_qujax() -> Any:
    """The qujax module, imported so that the user's own qujax code still works.

    qujax builds its constants on import, and the user's own qujax code shares them.

    A fresh thread is outside any trace, which would make them tracers, and outside qexec's
    `precision`, which would give them the wrong type.
    """
    check_jax_usable()
    return import_in_turn("qujax", aside=True)


@cache
def rebased(name: str, n_qubits: int, n_angles: int, basis: frozenset[str]) -> Sequence[Op]:
    """One gate as pytket makes it from the gates of `basis`, none of which takes two angles."""
    passes, pytket, sympy = map(import_in_turn, ("pytket.passes", "pytket", "sympy"))
    symbols = [sympy.Symbol(f"a{position}") for position in range(n_angles)]
    circuit = pytket.Circuit(n_qubits)
    try:
        circuit.add_gate(pytket.OpType[name], symbols, list(range(n_qubits)))
        passes.AutoRebase({pytket.OpType[kind] for kind in basis}).apply(circuit)
    except (KeyError, RuntimeError, ValueError) as error:
        raise InputError(f"The gate {name!r} on {n_qubits} qubits is not supported.") from error
    ops = []
    for command in circuit.get_commands():
        angle = affine_of(command.op.params[-1], symbols) if command.op.params else Affine()
        ops.append(Op(command.op.type.name, tuple(q.index[0] for q in command.qubits), angle))
    return ops


def affine_of(parameter: Any, symbols: Sequence[Any]) -> Affine:
    """One of pytket's angles that is affine in these symbols, which stand for the slots."""
    expression = import_in_turn("sympy").expand(parameter)
    weights = {at: float(expression.coeff(symbol)) for at, symbol in enumerate(symbols)}
    return Affine.total([Affine(float(expression.subs(dict.fromkeys(symbols, 0))), weights)])
