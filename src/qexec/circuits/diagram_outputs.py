"""What the `to_tk()` of lambeq and DisCoPy keeps beside a circuit's gates.

Their `scalar` multiplies every outcome alike, so conditional probabilities are free of it.
"""

from typing import Any, NamedTuple

from pytket.circuit import Bit, Circuit, Qubit

from qexec.errors import InputError


class Attached(NamedTuple):
    post_selection: tuple[tuple[Qubit | Bit, int], ...]
    outputs: tuple[Qubit | Bit, ...]
    """Where the diagram's other wires end, in its order."""


def attached_to(circuit: Circuit) -> Attached | None:
    """The post-selection and outputs of a circuit that came from a diagram, or else `None`."""
    selection = getattr(circuit, "post_selection", None)
    if selection is None:
        return None
    # Both libraries document bits, but lambeq writes the numbers of qubits.
    by_qubit = any(base.__module__.startswith("lambeq.") for base in type(circuit).__mro__)
    kind, units = (Qubit, circuit.qubits) if by_qubit else (Bit, circuit.bits)
    selected = {kind(index): value for index, value in selection.items()}
    outputs = [unit for unit in units if unit not in selected]
    process: Any = getattr(circuit, "post_processing", None)
    for box, at in zip(process.boxes, process.offsets, strict=True) if process else ():
        if type(box).__name__ != "Swap" or len(process.dom) != len(outputs):
            raise InputError(
                f"The circuit's post_processing holds {str(box)[:40]}, which cannot be run. "
                "Leave it out of the diagram, and apply it to the probabilities."
            )
        outputs[at], outputs[at + 1] = outputs[at + 1], outputs[at]
    return Attached(tuple(selected.items()), tuple(outputs))
