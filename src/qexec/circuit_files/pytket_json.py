"""From `Circuit.to_dict()` JSON to a circuit. Every angle is rewritten before pytket parses it."""

import json
import math
import re
from typing import Any

import sympy
from pytket.circuit import Circuit
from sympy.printing.str import StrPrinter

from qexec.circuit_files.angle_syntax import MAX_TOTAL_TERMS, NUMBER, Angle, evaluate, parse_angle
from qexec.circuit_files.token_stream import TokenStream
from qexec.circuits.classical import CLASSICAL
from qexec.circuits.expressions import symbols_of
from qexec.errors import InputError, listing
from qexec.support.limits import MAX_GATES, MAX_QUBITS, check_limit

# pytket writes names as they are, so a name is whatever lies between operators.
_NAME_CHARACTER = r"[^\s+\-*/^(),]"
_TOKEN = re.compile(rf"({NUMBER}(?!{_NAME_CHARACTER})|{_NAME_CHARACTER}+|\*\*|\S)")
_PLAIN_NAME = re.compile(r"(?!(e|pi|oo|zoo|inf|nan)$)[a-z][a-zA-Z0-9_]*")
_SYMBOL_OR_CONSTANT = {"E", "I", "oo", "zoo", "inf", "nan", "EulerGamma", "Catalan", "GoldenRatio"}
_ANGLE_KEYS = {"params", "phase", "phase_pair"}
_ANGLE_LAST_KEYS = {"pauli_gadgets", "phase_polynomial"}
_COUNT_KEYS = {
    "n_qb", "n_qubits", "n_controls", "width", "number_of_ws", "number_of_rs", "n", "n_i",
}  # fmt: skip
_OP_KEYS = {"type", "params", "n_qb", "signature", "data"}
_EXPONENTIAL_BOXES = {
    "DiagonalBox", "MultiplexedRotationBox", "MultiplexedTensoredU2Box", "MultiplexedU2Box",
    "StatePreparationBox", "ToffoliBox", "Unitary1qBox", "Unitary2qBox",
    "Unitary3qBox", "ExpBox",
}  # fmt: skip
_GADGET_BOXES = {
    "PauliExpBox", "PauliExpPairBox", "PauliExpCommutingSetBox", "TermSequenceBox", "PhasePolyBox",
}  # fmt: skip
_CLASSICAL = {kind.name for kind in CLASSICAL}
_GATES_PER_CONTROL = 16


def from_json(text: str, source: str) -> Circuit:
    """The circuit that pytket's JSON describes. Errors name `source`."""
    try:
        stored = json.loads(text, parse_constant=_refuse_constant)
        check_limit(_circuit_size(stored), MAX_GATES, "gates, once boxes are expanded")
        rewriter = _Rewriter()
        circuit = Circuit.from_dict(rewriter.rewritten(stored))
        rewriter.restore_names(circuit)
    except json.JSONDecodeError as error:
        raise InputError(f"{source}, line {error.lineno}: not valid JSON: {error.msg}.") from error
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except RecursionError:
        raise
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{source} is not a pytket circuit ({type(error).__name__}: {str(error)[:160]!r}). "
            "Save one with json.dump(circuit.to_dict(), file)."
        ) from error
    return circuit


def _refuse_constant(name: str) -> None:
    raise InputError(f"{name} is not a finite number.")


def _circuit_size(circuit: dict[str, Any]) -> int:
    check_limit(len(circuit["qubits"]), MAX_QUBITS, "qubits")
    return sum(_op_size(command["op"], len(command["args"])) for command in circuit["commands"])


def _op_size(op: dict[str, Any], width: int) -> int:
    """About how many gates an operation becomes. Refuses those whose content is not checked."""
    check_limit(width, 2 * MAX_QUBITS, "qubits and bits in one gate")
    kind = str(op["type"])
    if kind == "Conditional" and "box" not in op:
        return _op_size(op["conditional"]["op"], width - op["conditional"]["width"])
    if "box" in op and op["box"]["type"] == kind:
        return _box_size(op["box"], max(width, 1))
    if kind in _CLASSICAL and op.keys() <= {"type", "classical", "expr"}:
        return 1
    if unknown := op.keys() - _OP_KEYS:
        raise InputError(f"the operation {kind[:40]!r} with {listing(unknown)} is not supported.")
    return 1


def _box_size(box: dict[str, Any], width: int) -> int:
    kind = box["type"]
    if kind in ("CircBox", "CustomGate"):
        return 1 + _circuit_size(box["circuit"] if kind == "CircBox" else box["gate"]["definition"])
    if kind == "QControlBox":
        controls = max(int(box["n_controls"]), 1)
        return _op_size(box["op"], width - controls) * _GATES_PER_CONTROL * controls
    if kind == "ConjugationBox":
        compute = _op_size(box["compute"], width)
        uncompute = _op_size(box["uncompute"], width) if box.get("uncompute") else compute
        return compute + _op_size(box["action"], width) + uncompute
    if kind in _GADGET_BOXES:
        return 4 * width * max(1, *(len(box.get(key, ())) for key in _ANGLE_LAST_KEYS))
    if kind == "MultiplexorBox":
        return sum(_op_size(op, width) for _, op in box["op_map"]) * _GATES_PER_CONTROL * width
    if kind == "UnitaryTableauBox":
        sizes = (abs(box["tab"]["tab"][key]) for key in ("nrows", "nqubits"))
        check_limit(max(sizes), 2 * width, "rows in a tableau")
        return 4 * width * width
    if kind in _EXPONENTIAL_BOXES:
        return 2 << min(width, 60)
    raise InputError(f"the operation {kind[:40]!r} is not supported.")


class _Rewriter(StrPrinter):  # type: ignore[misc]
    """Writes angles with full-precision numbers, and with stand-ins for names pytket misreads."""

    def __init__(self) -> None:
        super().__init__()
        self._stand_ins: dict[str, str] = {}
        self._bound: set[str] | None = None
        self._growth = 1

    def rewritten(self, value: Any, key: str = "") -> Any:
        if key == "tab":  # A tableau's "phase" is no angle.
            return value
        if key in _ANGLE_KEYS:
            return (
                [self._angle(v) for v in value] if isinstance(value, list) else self._angle(value)
            )
        if key in _ANGLE_LAST_KEYS:
            return [[*entry[:-1], self._angle(entry[-1])] for entry in value]
        if key in _COUNT_KEYS:
            check_limit(abs(value), MAX_QUBITS, f"wires in {key!r}")
        if isinstance(value, dict) and "gate" in value:
            return self._custom_gate(value)
        if isinstance(value, dict):
            return {key: self.rewritten(part, key) for key, part in value.items()}
        if isinstance(value, list) and key not in ("args", "qubits", "bits"):
            return [self.rewritten(part) for part in value]
        return value

    def restore_names(self, circuit: Circuit) -> None:
        if self._stand_ins:
            pairs = self._stand_ins.items()
            circuit.symbol_substitution({sympy.Symbol(to): sympy.Symbol(n) for n, to in pairs})

    def _custom_gate(self, box: dict[str, Any]) -> dict[str, Any]:
        gate, outer = box["gate"], (self._bound, self._growth)
        call = self.rewritten({key: part for key, part in box.items() if key != "gate"})
        # Each level of definitions substitutes its arguments into the next.
        self._growth *= max((self._evaluated(angle).terms for angle in box["params"]), default=1)
        check_limit(self._growth, MAX_TOTAL_TERMS, "terms in the angles of nested gates")
        self._bound = set(gate["args"])
        definition = self.rewritten(gate["definition"])
        self._bound, self._growth = outer
        arguments = [self._name(name) for name in gate["args"]]
        return {**call, "gate": {**gate, "definition": definition, "args": arguments}}

    def _angle(self, angle: Any) -> str:
        value = self._evaluated(angle).value
        return repr(value) if isinstance(value, float) else str(self.doprint(value))

    def _evaluated(self, angle: Any) -> Angle:
        text = repr(angle) if isinstance(angle, int | float) else angle
        try:
            return evaluate(self._parsed(text), {"pi": Angle(math.pi)})
        except InputError as error:
            raise InputError(f"in the angle {text[:80]!r}: {error}") from None

    def _parsed(self, text: str) -> Any:
        tokens = TokenStream(text, _TOKEN)
        expression = parse_angle(tokens)
        if tokens.next:
            raise tokens.unexpected("an operator")
        names = set(symbols_of(expression))
        if doubtful := names & _SYMBOL_OR_CONSTANT:
            raise InputError(
                f"{listing(sorted(doubtful))} may be a symbol or a constant. "
                "Rename the symbol, or write the constant as a number."
            )
        # pytket puts spaces round a minus, so "well-known" is one name, unless a person typed it.
        words = _TOKEN.findall(text)
        if any(
            sign in "+-" and {left, right} <= names and f"{left}{sign}{right}" in text
            for left, sign, right in zip(words, words[1:], words[2:], strict=False)
        ):
            raise InputError("this may be one name or two. Rename the symbol, or add spaces.")
        if self._bound is not None and (free := names - self._bound - {"pi"}):
            raise InputError(f"{listing(sorted(free))} is no argument of its custom gate.")
        return expression

    def _name(self, name: str) -> str:
        if _PLAIN_NAME.fullmatch(name):
            return name
        return self._stand_ins.setdefault(name, f"Q{len(self._stand_ins)}_")

    def _print_Symbol(self, symbol: Any) -> str:
        return self._name(symbol.name)

    def _print_Float(self, number: Any) -> str:
        return repr(float(number))

    def _print_Abs(self, call: Any) -> str:
        return f"abs({self._print(call.args[0])})"
