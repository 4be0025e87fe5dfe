"""When a tile's qubits wait for others, if every gate runs as late as it can."""

from dataclasses import replace

from qexec.circuits.memo import memoised
from qexec.circuits.template import Gate, Template, Wait
from qexec.hardware.chip import Calibration

Calibrations = tuple[Calibration | None, ...]
# Whole picoseconds add up exactly, so equal paths leave no wait of rounding error.
_TICKS_PER_SECOND = 10**12


@memoised
def with_waits(
    form: Template, gates: Calibrations, readouts: tuple[Calibration, ...]
) -> tuple[Template, Calibrations]:
    """The same circuit with a delay wherever a qubit is idle, and each gate's calibration.

    The final measurements start together. A gate's own noise covers its duration, and a readout's
    errors cover the decay during it, so neither is idle time. A qubit that is still in 0, or will
    not be used again, needs no delay.
    """
    # Times count back from the final measurements.
    qubit_free, bit_read, bit_written = [0] * form.n_qubits, [0] * form.n_bits, [0] * form.n_bits
    next_use = {qubit: 0 for qubit in form.measured if qubit < form.n_qubits}
    timed: list[tuple[Gate, Calibration | None]] = []
    for gate, calibration in zip(reversed(form.gates), reversed(gates), strict=True):
        read, written = [bit for bit, _ in gate.condition], [] if gate.bit is None else [gate.bit]
        end = max(
            [qubit_free[qubit] for qubit in gate.qubits]
            + [bit_written[bit] for bit in read + written]
            + [bit_read[bit] for bit in written]
        )
        start = end + (round(calibration.seconds * _TICKS_PER_SECOND) if calibration else 0)
        for qubit in gate.qubits:
            qubit_free[qubit] = start
            if calibration:  # Rz and barriers change nothing about a wait.
                if wait := (end - next_use.get(qubit, end)) / _TICKS_PER_SECOND:
                    delay = readouts[qubit].delay(wait)
                    timed.append((Gate("Barrier", (qubit,), wait=Wait(wait, "s")), delay))
                next_use[qubit] = start
        for bit in read:
            bit_read[bit] = max(bit_read[bit], start)
        for bit in written:
            bit_written[bit] = start
        timed.append((gate, calibration))
    timed.reverse()
    return replace(form, gates=tuple(g for g, _ in timed)), tuple(c for _, c in timed)
