"""Which of a template's barriers an extension is asked to keep."""

from collections.abc import Iterable
from dataclasses import replace

from qexec.circuits.memo import memoised
from qexec.circuits.template import Gate, Template


@memoised
def without_barriers(template: Template) -> Template:
    """The template with no barrier or delay."""
    return _with_gates(template, [gate for gate in template.gates if gate.name != "Barrier"])


@memoised
def with_needed_barriers(template: Template) -> Template:
    """The template with only its delays, and the barriers that hold and have gates on both sides.

    Many extensions refuse barriers, and Qiskit puts one before the final measurements.
    """
    if not template.barriers_hold:
        return without_barriers(template)
    return _with_gates(template, _from_first_gates(_from_first_gates(template.gates)[::-1])[::-1])


def _from_first_gates(gates: Iterable[Gate]) -> list[Gate]:
    kept, used = [], set[int]()
    for gate in gates:
        if gate.name != "Barrier" or gate.wait or used.intersection(gate.qubits):
            kept.append(gate)
            used.update(gate.qubits)
    return kept


def _with_gates(template: Template, gates: list[Gate]) -> Template:
    return template if len(gates) == len(template.gates) else replace(template, gates=tuple(gates))
