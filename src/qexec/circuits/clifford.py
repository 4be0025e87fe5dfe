"""Recognising a simplified circuit that a stabilizer simulator can run."""

from dataclasses import replace

from qexec.circuits.template import Template

# The gates that turn each rotation's axis into Z on its last qubit, and back.
_AROUND = {
    "Rz": ((), ()),
    "Rx": (("H",), ("H",)),
    "Ry": (("Sdg", "H"), ("H", "S")),
    "ZZPhase": (("CX",), ("CX",)),
}


def as_clifford(form: Template) -> Template | None:
    """With H, S and CX for its rotations, if all are fixed quarter turns."""
    gates = []
    for gate in form.gates:
        if gate.name not in _AROUND:
            gates.append(gate)
            continue
        if (angle := gate.angles[0]) is None or abs(2 * angle - round(2 * angle)) > 1e-12:
            return None
        before, after = _AROUND[gate.name]
        for name in (*before, *["S"] * (round(2 * angle) % 4), *after):
            qubits = gate.qubits if name == "CX" else gate.qubits[-1:]
            gates.append(gate._replace(name=name, qubits=qubits, angles=()))
    return replace(form, gates=tuple(gates))
