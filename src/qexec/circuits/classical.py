"""Following a circuit's classical operations, so that conditions name only measured bits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pytket.circuit import Bit, Circuit, ClBitVar, Command, Conditional, OpType, Qubit

from qexec.circuits.conditions import (
    OPERATORS,
    Truth,
    Unsigned,
    bits_of,
    both,
    cases,
    choose,
    constant,
    equal,
    is_set,
    less,
    negated,
    resized,
)
from qexec.errors import InputError
from qexec.support.limits import MAX_GATES, check_limit

SCRATCH = "tk_SCRATCH"
"""In the names of the bits where pytket keeps a condition's working."""
CLASSICAL = {
    OpType.RangePredicate, OpType.ClExpr, OpType.SetBits, OpType.CopyBits, OpType.MultiBit,
    OpType.ExplicitPredicate, OpType.ExplicitModifier,
}  # fmt: skip
# pytket's names, after "Bit" or "Reg".
_SIGNS = {
    "And": "&", "Or": "|", "Xor": "^", "Not": "~", "Eq": "==", "Neq": "!=", "Lt": "<", "Gt": ">",
    "Leq": "<=", "Geq": ">=", "Rsh": ">>",
}  # fmt: skip


class BitVersion(NamedTuple):
    """Where a measurement is kept. A bit moves on to a new one if its old value is still needed."""

    bit: Bit
    number: int = 0


class Action(NamedTuple):
    """A quantum operation, under a condition on versions of bits."""

    op: Any
    qubits: list[Qubit]
    target: BitVersion | None
    condition: dict[BitVersion, int]


def resolve(commands: Sequence[Command]) -> tuple[list[Action], dict[Bit, BitVersion]]:
    """An action for each case of each command's condition, and the last version of each bit."""
    unwrapped = [unwrap(command) for command in commands]
    memory = _Memory(unwrapped)
    actions: list[Action] = []
    for at, command in enumerate(unwrapped):
        try:
            actions += memory.follow(at, command)
        except InputError as error:
            raise InputError(f"In the circuit's classical logic, {error}") from None
        except IndexError as error:  # pytket loads a file's positions and tables unchecked.
            name = command.op.type.name
            raise InputError(
                f"A {name} does not fit its bits. Export the circuit again."
            ) from error
        check_limit(len(actions), MAX_GATES, "gates, with a copy for each case of a condition")
    memory.check_results()
    return actions, memory.measured


class Unwrapped(NamedTuple):
    op: Any
    units: list[Any]
    tests: list[tuple[list[Bit], int]]
    """Bits, and the number that they must hold."""


def unwrap(command: Command) -> Unwrapped:
    """A command's operation and units, apart from the conditions around it."""
    op: Any = command.op
    units: list[Any] = command.args
    tests = []
    while isinstance(op, Conditional):
        tests.append((units[: op.width], op.value))
        op, units = op.op, units[op.width :]
    return Unwrapped(op, units, tests)


class _Memory:
    def __init__(self, commands: list[Unwrapped]) -> None:
        self.measured: dict[Bit, BitVersion] = {}
        self._computed: dict[Bit, Truth] = {}
        self._writers: dict[Bit, tuple[int, str]] = {}
        self._last_use: dict[Bit, int] = {}
        for at, (op, units, tests) in enumerate(commands):
            used = [bit for bits, _ in tests for bit in bits]
            self._last_use |= dict.fromkeys(used + units * (op.type in CLASSICAL), at)

    def follow(self, at: int, command: Unwrapped) -> list[Action]:
        op, units, tests = command
        truth: Truth = True
        for bits, value in tests:
            truth = both(truth, equal(self._read(bits), constant(value)))
        if op.type in CLASSICAL:
            for place, new in _results(op, self._read(units)).items():
                bit = units[place]
                self._computed[bit] = choose(truth, new, self._held(bit))
                self._writers[bit] = at, op.type.name
            return []
        target = self._measure(at, units[1], truth) if op.type == OpType.Measure else None
        qubits = [unit for unit in units if isinstance(unit, Qubit)]
        return [Action(op, qubits, target, case) for case in cases(truth)]

    def check_results(self) -> None:
        """Only measurements are read out, so a computed bit must be for conditions alone."""
        for bit, value in self._computed.items():
            at, kind = self._writers[bit]
            is_result = bit in self.measured or (value is not False and self._last_use[bit] == at)
            if is_result and SCRATCH not in bit.reg_name:
                raise InputError(
                    f"The classical operation {kind} writes the result {bit}, but only measured "
                    "bits can be read. Remove it, and compute that from the probabilities."
                )

    def _read(self, bits: list[Bit]) -> Unsigned:
        return [self._computed.get(bit, is_set(self._version(bit))) for bit in bits]

    def _held(self, bit: Bit) -> Truth:
        return self._read([bit])[0] if bit in self.measured or bit in self._computed else False

    def _version(self, bit: Bit) -> BitVersion:
        return self.measured.get(bit, BitVersion(bit))

    def _measure(self, at: int, bit: Bit, truth: Truth) -> BitVersion:
        version, held = self._version(bit), self._held(bit)
        self._computed.pop(bit, None)
        needed = any(
            self._last_use[other] > at and version in bits_of(value)
            for other, value in self._computed.items()
        )
        # Where a conditional measurement is skipped, its version must already hold the bit's value.
        if truth is not True and (
            needed or held != (is_set(version) if bit in self.measured else False)
        ):
            raise InputError(
                f"a conditional measurement overwrites {bit} while logic depends on it. "
                "Measure into another bit."
            )
        self.measured[bit] = BitVersion(bit, version.number + needed)
        return self.measured[bit]


def _results(op: Any, values: Unsigned) -> dict[int, Truth]:
    """What a classical operation writes, by position among its bits."""
    if op.type == OpType.ClExpr:
        places = op.expr.output_posn
        result = resized(_evaluated(op.expr.expr, op.expr, values), len(places))
        return dict(zip(places, result, strict=True))
    if op.type == OpType.MultiBit:
        part, width = op.basic_op, len(values) // op.multiplier
        return {
            start + place: result
            for start in range(0, len(values), width)
            for place, result in _results(part, values[start : start + width]).items()
        }
    if op.type == OpType.SetBits:
        return dict(enumerate(op.values))
    if op.type == OpType.CopyBits:
        return dict(enumerate(values[: op.n_inputs], op.n_inputs))
    if op.type == OpType.RangePredicate:
        low, number, high = constant(op.lower), values[:-1], constant(op.upper)
        return {len(number): both(negated(less(number, low)), negated(less(high, number)))}
    inputs = values if op.type == OpType.ExplicitModifier else values[:-1]
    return {len(values) - 1: _looked_up(_table(op, len(values)), inputs)}


def _evaluated(term: Any, wiring: Any, values: Unsigned) -> Unsigned:
    if isinstance(term, int):
        return constant(term) or [False]
    if isinstance(term, ClBitVar):
        return [values[wiring.bit_posn[term.index]]]
    if not hasattr(term, "op"):
        register = [values[place] for place in wiring.reg_posn[term.index]]
        return resized(register, max(len(register), len(wiring.output_posn)))
    name = term.op.name[3:]
    if name in ("Zero", "One"):
        return [name == "One"] * len(wiring.output_posn)
    if name not in _SIGNS or len(term.args) != (1 if name == "Not" else 2):
        raise InputError(f"{term.op.name} is not supported. Use comparisons, and, or, xor and not.")
    return OPERATORS[_SIGNS[name]](*(_evaluated(part, wiring, values) for part in term.args))


def _table(op: Any, width: int) -> list[bool]:
    """pytket shows a truth table only when it writes one out."""
    alone = Circuit(0, width)
    (command,) = alone.add_gate(op, alone.bits).to_dict()["commands"]
    return list(command["op"]["classical"]["values"])


def _looked_up(table: list[bool], inputs: Unsigned) -> Truth:
    if not inputs:
        return table[0]
    rest = inputs[1:]
    return choose(inputs[0], _looked_up(table[1::2], rest), _looked_up(table[::2], rest))
