"""The circuits that a device receives: tiles side by side, on its physical qubits."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from qexec.circuits.memo import memoised
from qexec.circuits.to_qiskit import append_gates, measure_wires
from qexec.hardware.chip import Chip
from qexec.hardware.compiler import RoutedCircuit, Tile
from qexec.providers.device import Pub
from qexec.support.arrays import Floats


class TiledCircuit(NamedTuple):
    """Tiles of one shape in one circuit. Row `i` is in set `i // tiles`, on tile `i % tiles`."""

    tiles: list[Tile]
    circuit: Any
    seconds_per_shot: float

    def sets(self, rows: int) -> int:
        return -(-rows // len(self.tiles))

    def pub(self, angles: Floats) -> Pub:
        """Tiles left over in the last set repeat the last row, and their results are dropped."""
        count = len(self.tiles)
        padded = np.pad(angles, ((0, self.sets(len(angles)) * count - len(angles)), (0, 0)), "edge")
        values = [tile.radians(padded[at::count]) for at, tile in enumerate(self.tiles)]
        return Pub(self.circuit, np.hstack(values), self.seconds_per_shot)

    def blank_pub(self, rows: int) -> Pub:
        """Costs what `pub` would, and takes no memory."""
        values = np.broadcast_to(0.0, (self.sets(rows), self.circuit.num_parameters))
        return Pub(self.circuit, values, self.seconds_per_shot)


def tiled_circuit(compiled: RoutedCircuit, rows: int, most_tiles: int) -> TiledCircuit:
    """The fewest sets, and then the fewest tiles that fill them, since the last are the worst."""
    sets = -(-rows // compiled.capacity(min(most_tiles, rows)))
    return _side_by_side(compiled, -(-rows // sets))


@memoised
def _side_by_side(compiled: RoutedCircuit, count: int) -> TiledCircuit:
    tiles, chip = compiled.tiles(count), compiled.chip
    mid_circuit, width = tiles[0].form.n_bits, len(tiles[0].form.measured)
    circuit = QuantumCircuit(chip.n_qubits, mid_circuit + count * width)
    slots = iter(ParameterVector("slot", sum(tile.form.n_slots for tile in tiles)))
    for tile in tiles:
        append_gates(circuit, tile.form.gates, tile.qubits, slots)
    for at, tile in enumerate(tiles):
        measure_wires(circuit, tile.form, tile.qubits, mid_circuit + at * width)
    return TiledCircuit(tiles, circuit, chip.repetition_delay + max(t.seconds for t in tiles))


@lru_cache(maxsize=8)
def calibration_pubs(chip: Chip) -> list[Pub]:
    """Every working qubit in 0, and then in 1. Bit `i` is `chip.qubits[i]`."""
    seconds = chip.repetition_delay + sum(
        max(chip.instructions[name, (qubit,)].seconds for qubit in chip.qubits)
        for name in ("X", "Measure")
    )
    zeros, ones = (QuantumCircuit(chip.n_qubits, len(chip.qubits)) for _ in range(2))
    ones.x(chip.qubits)
    for circuit in (zeros, ones):
        circuit.measure(chip.qubits, circuit.clbits)
    return [Pub(circuit, np.zeros((1, 0)), seconds) for circuit in (zeros, ones)]
