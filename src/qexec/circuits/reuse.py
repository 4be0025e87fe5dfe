"""Trading qubits for resets, and back. The order of the gates, and so of the slots, is kept."""

from collections.abc import Sequence
from dataclasses import replace

from qexec.circuits.memo import memoised
from qexec.circuits.template import Gate, Template


def reusing_qubits(
    gates: Sequence[Gate], readout: Sequence[int], postselect: Sequence[tuple[int, int]]
) -> Template:
    """A unitary circuit on few qubits: one that is done with and never read is reused."""
    measured = [*readout, *(qubit for qubit, _ in postselect)]
    last = {qubit: at for at, gate in enumerate(gates) for qubit in gate.qubits}
    last |= dict.fromkeys(measured, len(gates))
    place: dict[int, int] = {}
    free: list[int] = []
    placed, n_qubits = [], 0
    for at, qubits in enumerate([*(gate.qubits for gate in gates), measured]):
        for qubit in qubits:
            if qubit not in place and free:
                place[qubit] = free.pop()
                placed.append(Gate("Reset", (place[qubit],)))
            elif qubit not in place:
                place[qubit], n_qubits = n_qubits, n_qubits + 1
        if at < len(gates):
            placed.append(gates[at]._replace(qubits=tuple(map(place.__getitem__, qubits))))
            free += [place[qubit] for qubit in qubits if last[qubit] == at]
    selected = tuple((place[qubit], value) for qubit, value in postselect)
    read = tuple(place[qubit] for qubit in readout)
    return Template(n_qubits, tuple(placed), read, selected, barriers_hold=False)


def reuses_qubits(template: Template) -> bool:
    """Whether its resets only save qubits. Those of a user's circuit, like its barriers, hold."""
    return not template.barriers_hold and template.dynamic_features == ("Reset",)


@memoised
def without_resets(template: Template) -> Template:
    """A circuit that `reuses_qubits`, with a fresh qubit in place of each reset."""
    place, n_qubits, gates = list(range(template.n_qubits)), template.n_qubits, []
    for gate in template.gates:
        if gate.name == "Reset":
            place[gate.qubits[0]], n_qubits = n_qubits, n_qubits + 1
        else:
            gates.append(gate._replace(qubits=tuple(place[qubit] for qubit in gate.qubits)))
    return replace(
        template,
        n_qubits=n_qubits,
        simplified=False,
        gates=tuple(gates),
        readout=tuple(place[qubit] for qubit in template.readout),
        postselect=tuple((place[qubit], value) for qubit, value in template.postselect),
    )
