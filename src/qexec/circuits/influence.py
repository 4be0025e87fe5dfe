"""Which Pauli products each variable angle of a circuit can change."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qexec.circuits.memo import memoised
from qexec.circuits.observables import X, Z
from qexec.circuits.template import Template


@memoised
def influence(form: Template) -> NDArray[np.bool_]:
    """(slots, products). It errs towards yes.

    Walking back, each qubit has the set of products that may flip it, and of those that may have
    a sign on it. A gate that is as the user wrote it may carry noise, so nothing commutes with it.
    """
    assert form.observed
    letters = form.observed.letters
    if form.dynamic_features or form.postselect:
        return np.ones((form.n_slots, len(letters)), bool)
    flips, signs, changed = [0] * form.n_qubits, [0] * form.n_qubits, list[int]()
    for wire, own in zip(form.readout, letters.T, strict=True):
        flips[wire], signs[wire] = _as_bits(own & X), _as_bits(own & Z)
    for name, on, angles, *_ in reversed(form.gates):
        name, met = name if form.simplified or name == "Barrier" else "", 0
        if name == "CX":
            flips[on[1]] |= flips[on[0]]
            signs[on[0]] |= signs[on[1]]
        elif name != "Barrier":
            diagonal = name in ("Rz", "ZZPhase", "CZ")
            for qubit in on:
                met |= flips[qubit] | (0 if diagonal else signs[qubit])
            for qubit in on:
                signs[qubit] |= met
                flips[qubit] |= 0 if diagonal else met
        changed += [met] * angles.count(None)
    size = len(letters) // 8 + 1
    packed = np.frombuffer(
        b"".join(own.to_bytes(size, "little") for own in changed[::-1]), np.uint8
    )
    return np.unpackbits(packed.reshape(-1, size), 1, len(letters), "little").astype(bool)


def _as_bits(chosen: Any) -> int:
    return int.from_bytes(np.packbits(chosen > 0, bitorder="little").tobytes(), "little")
