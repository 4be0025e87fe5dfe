"""A tile with its calibrated noise, as channels for the noisy simulator."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from qexec.circuits.memo import memoised
from qexec.circuits.simplify import simplify_for_device
from qexec.circuits.template import Gate, Template
from qexec.hardware.channels import confusion, gate_matrix, readout_matrix
from qexec.hardware.chip import Calibration, Chip
from qexec.hardware.compiler import Tile, as_run_on, compile_for
from qexec.hardware.idling import Calibrations, with_waits
from qexec.simulation.density.fusing import Fixed, Step, Turn
from qexec.simulation.density.planning import Plan
from qexec.simulation.density.running import NoisyCircuit
from qexec.simulation.density.writing import channels_of, measurement, rz_matrix


@memoised
def on_best_tile(template: Template, chip: Chip, misreads: bool = True) -> NoisyCircuit:
    """From a template's own angles to the outcomes that survive its post-selection."""
    tile = compile_for(chip, template).best
    if not misreads:
        tile = tile._replace(readouts=tuple(r._replace(flips=(0.0, 0.0)) for r in tile.readouts))
    mapping = tile.mapping.after(simplify_for_device(as_run_on(chip, template)).angles)
    return NoisyCircuit(_plan(tile.form, tile.calibrations, tile.readouts, True), mapping)


def with_every_outcome(tile: Tile) -> NoisyCircuit:
    """From the angles of a tile's shape to the outcomes of all its measured wires."""
    selects = not tile.form.postselect  # Then the two are one plan.
    return NoisyCircuit(_plan(tile.form, tile.calibrations, tile.readouts, selects), tile.mapping)


@memoised
def _plan(
    form: Template, gates: Calibrations, readouts: tuple[Calibration, ...], selects: bool
) -> Plan:
    form, gates = with_waits(form, gates, readouts)
    form, slots = form if selects else replace(form, readout=form.measured, postselect=()), count()

    def steps(gate: Gate, calibration: Calibration | None) -> Iterator[Step]:
        if calibration and gate.bit is not None:
            yield measurement(gate.qubits[0], form.n_qubits + gate.bit, confusion(calibration))
        elif calibration:
            yield Fixed(gate.qubits, gate_matrix(calibration))
        for angle in gate.angles:
            wire = (gate.qubits[0],)
            yield Turn(wire, next(slots)) if angle is None else Fixed(wire, rz_matrix(angle))

    by_gate = map(steps, form.gates, gates)
    return Plan(channels_of(form, by_gate, lambda qubit: readout_matrix(readouts[qubit])))
