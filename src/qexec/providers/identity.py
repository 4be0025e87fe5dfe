"""Recognising a request that was made before, on any machine and to within rounding.

Journals hold these fingerprints, so each form is fixed for good. A new form gets a new number.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qexec.circuits.template import Gate, Template
from qexec.measurements.request import Batch
from qexec.support.arrays import Floats

CURRENT_FORM = 2
# Well above the rounding of float32, and far below what a device can tell apart.
_TOLERANCE = 1e-5
_PROJECTIONS = 3


class Fingerprint(NamedTuple):
    """Floats cannot be hashed, as their last bits differ between machines. They are sketched."""

    digest: str
    """Of everything but the angles."""
    sketch: Floats
    """For each row of angles, its length and a few fixed random projections."""

    def matches(self, other: "Fingerprint") -> bool:
        if self.digest != other.digest or self.sketch.shape != other.sketch.shape:
            return False
        gaps = abs(self.sketch - other.sketch)
        return bool(np.all(gaps <= _TOLERANCE * (1 + self.sketch[:, :1])))


class Subject(NamedTuple):
    """What a request computes, whichever qubits it is placed on."""

    batch: Batch | None
    calibration: bool = False
    """Not the batch itself, but the readout calibration that it needs."""


def fingerprints(subject: Subject, context: tuple[str | int | None, ...]) -> dict[int, Fingerprint]:
    """In every form, by its number. `context` is the device, shots, seed, purpose and step."""
    shapes = [] if subject.batch is None else list(subject.batch.by_template())
    angles = [
        np.atleast_2d(part)
        for template, _, values in shapes
        for part in (_fixed_angles(template), values)
    ] or [np.zeros((1, 0))]
    placed = [(template, rows.tolist()) for template, rows, _ in shapes]
    structure = [[_structure(template), rows] for template, rows in placed]
    return {
        1: Fingerprint(_first_digest(placed, angles, subject, context), _sketch(angles)),
        2: Fingerprint(
            _hash(json.dumps([structure, subject.calibration, context])),
            _sketch([_on_the_circle(part) for part in angles]),
        ),
    }


def _fixed_angles(template: Template) -> Floats:
    return np.array([a for gate in template.gates for a in gate.angles if a is not None], float)


def _structure(template: Template) -> list[object]:
    held = [gate for gate in template.gates if template.barriers_hold or gate.name != "Barrier"]
    gates = [
        [g.name, g.qubits, [a is None for a in g.angles], g.bit, g.condition, g.wait] for g in held
    ]
    level = [template.noise_factor] if template.noise_factor else []
    return [template.n_qubits, gates, template.readout, template.postselect, *level]


def _on_the_circle(angles: Floats) -> Floats:
    """Rows of length 1, so that large angles do not widen the tolerance."""
    radians = np.pi / 2 * np.remainder(angles, 4)
    points: Floats = np.hstack([np.cos(radians), np.sin(radians)])
    return points / math.sqrt(max(angles.shape[1], 1))


def _sketch(parts: Sequence[Floats]) -> Floats:
    sketches = []
    for part in parts:
        # Unlike `Generator`, `RandomState` promises the same stream in every NumPy release.
        draws = np.random.RandomState(0).uniform(-1, 1, (part.shape[1], _PROJECTIONS))
        projections = part @ ((draws + np.sign(draws)) / 2)
        sketches.append(np.column_stack([np.linalg.norm(part, axis=1), projections]))
    return np.concatenate(sketches, dtype=np.float32)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _first_digest(
    placed: Sequence[tuple[Template, list[int]]],
    angles: Sequence[Floats],
    subject: Subject,
    context: tuple[object, ...],
) -> str:
    """Form 1 is a chain of hashes of Python literals."""
    structure = [(_first_text(template), rows) for template, rows in placed]
    label = "readout calibration"
    links: list[tuple[object, ...]] = [(structure or label, [part.shape for part in angles])]
    links += [(label,)] if subject.calibration and placed else []
    digest = ""
    for link in (*links, context):
        digest = _hash(repr((digest, link)))
    return digest


def _first_text(template: Template) -> str:
    def spelled(gate: Gate) -> str:
        angles = tuple(angle if angle is None else 0 for angle in gate.angles)
        return (
            f"Gate(name={'Delay' if gate.wait else gate.name!r}, qubits={gate.qubits}, "
            f"angles={angles}, bit={gate.bit}, condition={gate.condition})"
        )

    gates = ", ".join(map(spelled, template.gates))
    level = f", {template.noise_factor}" if template.noise_factor else ""
    return f"({template.n_qubits}, [{gates}], {template.readout}, {template.postselect}{level})"
