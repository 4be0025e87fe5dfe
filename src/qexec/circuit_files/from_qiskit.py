"""From a Qiskit circuit to a pytket one. Radians become half-turns, and units keep their numbers.

Qiskit takes each block apart and turns each angle into sympy, and pytket's tables name the gates.
`qiskit_to_tk` will not do, since it refuses parameters and reverses a Pauli evolution's qubits.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sympy
from pytket.circuit import Bit, Circuit, OpType
from pytket.qasm.qasm import NOPARAM_COMMANDS, PARAM_COMMANDS
from qiskit import QuantumCircuit
from qiskit import circuit as qk
from qiskit.circuit.classical import expr
from qiskit.circuit.library import UnitaryGate
from qiskit.exceptions import QiskitError
from qiskit.transpiler.passes import HighLevelSynthesis

from qexec.circuit_files.qasm import half_turns
from qexec.circuits import conditions as logic
from qexec.circuits.conditions import Truth, Unsigned
from qexec.circuits.convert import add_gate
from qexec.circuits.expressions import from_sympy
from qexec.errors import InputError
from qexec.support.limits import MAX_GATES, MAX_QUBITS, check_limit

_TWINS = NOPARAM_COMMANDS | PARAM_COMMANDS | {
    "cp": OpType.CU1, "ryy": OpType.YYPhase, "ecr": OpType.ECR, "iswap": OpType.ISWAPMax,
}  # fmt: skip
_SIGNS = {
    "BIT_NOT": "~", "LOGIC_NOT": "!", "BIT_AND": "&", "BIT_OR": "|", "BIT_XOR": "^",
    "LOGIC_AND": "&&", "LOGIC_OR": "||", "EQUAL": "==", "NOT_EQUAL": "!=", "LESS": "<",
    "LESS_EQUAL": "<=", "GREATER": ">", "GREATER_EQUAL": ">=", "SHIFT_RIGHT": ">>",
}  # fmt: skip
# sympy does not know that the symbols are real, and pytket has no sign.
_SUBSTITUTES = {
    sympy.conjugate: sympy.Id,
    sympy.re: sympy.Id,
    sympy.im: lambda _: sympy.S.Zero,
    sympy.sign: lambda number: sympy.tanh(1e30 * number),
}
_Units = Mapping[Any, Any]
"""pytket's qubit or bit for each of a block's."""


def from_qiskit(circuit: QuantumCircuit) -> Circuit:
    """The same circuit on the qubits `q[0]`, `q[1]`, ..., with a symbol for each parameter."""
    check_limit(circuit.num_qubits, MAX_QUBITS, "qubits")
    builder = _Builder(Circuit(circuit.num_qubits, circuit.num_clbits))
    built = builder.circuit
    try:
        # Qiskit keeps a gate's definition once asked, which would hide a later change to the gate.
        builder.add_block(circuit.copy(), [*built.qubits, *built.bits], True)
    except RecursionError:
        raise InputError("The Qiskit circuit nests its gates too deeply. Flatten it.") from None
    except QiskitError as error:
        raise InputError(f"Qiskit cannot turn the circuit into gates: {error}") from error
    # A parameter that sets only a phase still takes a value.
    idle = {each.name for each in circuit.parameters} - {s.name for s in built.free_symbols()}
    return built.add_phase(sympy.Add(*map(sympy.Symbol, idle)))


class _Builder:
    def __init__(self, circuit: Circuit) -> None:
        self.circuit, self._size = circuit, 0
        self._written: list[Bit | None] = []
        """For each gate so far, the bit that it measures into."""

    def add_block(self, block: QuantumCircuit, places: Sequence[Any], truth: Truth) -> None:
        units = dict(zip([*block.qubits, *block.clbits], places, strict=True))
        self._count(len(block.data) + 1)
        for step in block.data:
            places = [units[unit] for unit in (*step.qubits, *step.clbits)]
            if step.is_standard_gate() and step.name in _TWINS:
                self._add(_TWINS[step.name], [*map(_angle, step.params)], places, truth)
            elif places or not step.is_standard_gate():  # A global phase changes no result.
                self._add_operation(step.operation, places, units, truth)

    def _add_operation(self, op: Any, places: list[Any], units: _Units, truth: Truth) -> None:
        if isinstance(op, qk.Measure | qk.Reset):
            self._add(OpType.Measure if op.num_clbits else OpType.Reset, [], places, truth)
        elif isinstance(op, qk.Barrier | qk.Delay):
            self._add(OpType.Barrier, [], places, truth, _delay(op))
        elif isinstance(op, qk.IfElseOp | qk.SwitchCaseOp):
            self._add_branches(op, places, units, truth)
        elif isinstance(op, qk.ForLoopOp):
            values, counter, body = op.params
            check_limit(len(values) * (len(body.data) + 1), MAX_GATES, "gates")
            for value in values:
                bound = body.assign_parameters({counter: value}, strict=False) if counter else body
                self.add_block(bound, places, truth)
        else:
            self.add_block(op.body if isinstance(op, qk.BoxOp) else _parts(op), places, truth)

    def _add_branches(self, op: Any, places: list[Any], units: _Units, truth: Truth) -> None:
        start, tested = len(self._written), set[Bit]()
        for test, block in _branches(op, units):
            self.add_block(block, places, logic.both(truth, test))
            truth, tested = logic.both(truth, logic.negated(test)), tested | logic.bits_of(test)
        if not tested.isdisjoint(self._written[start:-1]):  # Each gate tests the condition anew.
            raise InputError(
                "Only the last instruction under a condition may write to the condition's own "
                "bits. Measure into another bit."
            )

    def _add(
        self, kind: OpType, angles: list[Any], places: list[Any], truth: Truth, data: str = ""
    ) -> None:
        cases = logic.cases(truth) if places else []
        self._count(max(len(cases) - 1, 0))
        self._written.append(places[1] if kind == OpType.Measure else None)
        for case in cases:
            add_gate(self.circuit, kind, angles, places, case, data)

    def _count(self, n_gates: int) -> None:
        self._size += n_gates
        check_limit(self._size, MAX_GATES, "gates")


def _parts(op: Any) -> QuantumCircuit:
    """An operation as simpler ones."""
    if isinstance(op, UnitaryGate):
        check_limit(4**op.num_qubits, MAX_GATES, f"gates for a unitary on {op.num_qubits} qubits")
    if (definition := getattr(op, "definition", None)) is not None:
        return definition
    alone = QuantumCircuit(op.num_qubits, op.num_clbits)
    if not isinstance(op, qk.ControlFlowOp | qk.Store):
        alone.append(op, alone.qubits, alone.clbits)
        parts = HighLevelSynthesis(qubits_initially_zero=False)(alone)
        if op.name not in parts.count_ops():
            return parts
    raise InputError(
        f"Qiskit's instruction {op.name!r} is not supported. Circuits may hold gates that have a "
        "definition, measure, reset, barrier, delay, if_test, switch and for_loop."
    )


def _angle(radians: Any) -> Any:
    if not isinstance(radians, qk.ParameterExpression):
        return radians / math.pi
    if radians.is_symbol():  # Of `a + b - b`, `sympify` would give either parameter.
        return half_turns(sympy.Symbol(str(radians)))
    angle = radians.sympify() if radians.parameters else sympy.sympify(radians.numeric())
    for function, substitute in _SUBSTITUTES.items():
        angle = angle.replace(function, substitute)
    from_sympy(angle)  # Refuses what is not real, and functions on which pytket would crash.
    return half_turns(angle)


def _delay(op: Any) -> str:
    if isinstance(op, qk.Barrier):
        return ""
    if isinstance(op.duration, qk.ParameterExpression | expr.Expr):
        raise InputError(f"The delay {op.duration} is no fixed duration. Give it a number.")
    return f"delay[{op.duration / 1e3}ns]" if op.unit == "ps" else f"delay[{op.duration}{op.unit}]"


def _branches(op: Any, units: _Units) -> Iterator[tuple[Truth, QuantumCircuit]]:
    """Each block with its test. The first whose test holds is the one that runs."""
    if isinstance(op, qk.IfElseOp):
        test = op.condition
        if isinstance(test, tuple):
            holds = logic.equal(_number(expr.lift(test[0]), units), logic.constant(int(test[1])))
        else:
            holds = logic.nonzero(_number(test, units))
        yield from zip((holds, True), op.blocks, strict=False)
        return
    target = _number(expr.lift(op.target), units)
    for values, block in op.cases_specifier():
        tests = [v is qk.CASE_DEFAULT or logic.equal(target, logic.constant(v)) for v in values]
        yield logic.nonzero(tests), block


def _number(term: Any, units: _Units) -> Unsigned:
    """One of Qiskit's classical expressions as logic on measured bits."""
    if isinstance(term, expr.Var) and not term.standalone:
        bits = [term.var] if isinstance(term.var, qk.Clbit) else term.var
        return [logic.is_set(units[bit]) for bit in bits]
    width = getattr(term.type, "width", 1)
    if isinstance(term, expr.Value) and isinstance(term.value, int):
        return logic.resized(logic.constant(term.value), width)
    if isinstance(term, expr.Cast):
        number = _number(term.operand, units)
        is_number = hasattr(term.type, "width")
        return logic.resized(number, width) if is_number else [logic.nonzero(number)]
    if isinstance(term, expr.Index):
        return logic.OPERATORS[">>"](_number(term.target, units), _number(term.index, units))[:1]
    if isinstance(term, expr.Unary | expr.Binary) and term.op.name in _SIGNS:
        parts = [term.operand] if isinstance(term, expr.Unary) else [term.left, term.right]
        result = logic.OPERATORS[_SIGNS[term.op.name]](*(_number(part, units) for part in parts))
        return logic.resized(result, width)
    raise InputError(
        f"The condition {str(term)[:80]} is not supported. Use measured bits and whole numbers, "
        "with comparisons, and, or, xor and not."
    )
