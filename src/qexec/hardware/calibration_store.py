"""The calibration behind each paid request, kept beside the journal.

IBM recalibrates daily, which changes the best layout and the number of tiles. A request that is
repeated after a crash must be laid out as it first was, or its job's bits would be misread.
"""

import hashlib
from functools import lru_cache
from pathlib import Path

from qexec.errors import ExecutionError
from qexec.formats.calibrations import StoredChip
from qexec.hardware.chip import Calibration, Chip, Clock
from qexec.providers.request_store import default_folder
from qexec.support.files import read_text, write_atomically
from qexec.support.limits import MAX_CIRCUIT_BYTES


class CalibrationStore:
    """Calibrations in files named by their content, so each is stored once."""

    def __init__(self, journal: Path | None, live: Chip) -> None:
        self._folder = (journal.parent if journal else default_folder()) / "calibrations"
        self._live = live
        self._stored = _store(live).model_dump_json().encode()
        self._name = hashlib.sha256(self._stored).hexdigest()[:16]

    def store_live(self) -> str:
        """Gives the name to recall it by."""
        if not (path := self._folder / f"{self._name}.json").exists():
            write_atomically(path, self._stored)
        return self._name

    def recall(self, name: str) -> Chip:
        return self._live if name == self._name else _load(self._folder / f"{name}.json")


def _store(chip: Chip) -> StoredChip:
    return StoredChip(
        name=chip.name,
        n_qubits=chip.n_qubits,
        calibrations=tuple(
            (c.name, c.qubits, c.error, c.seconds, c.coherence) for c in chip.calibrations
        ),
        edges=chip.edges,
        repetition_delay=chip.repetition_delay,
        has_conditions=chip.has_conditions,
        clock=chip.clock and (chip.clock.dt, chip.clock.step, chip.clock.least),
    )


@lru_cache(maxsize=8)  # A file is named by its content.
def _load(path: Path) -> Chip:
    try:
        stored = StoredChip.model_validate_json(read_text(path, MAX_CIRCUIT_BYTES))
    except ValueError as error:
        raise ExecutionError(
            f"{path} is missing or damaged, and a recorded job needs it. Restore it."
        ) from error
    return Chip(
        stored.name,
        stored.n_qubits,
        tuple(Calibration(*entry) for entry in stored.calibrations),
        stored.edges,
        stored.repetition_delay,
        stored.has_conditions,
        stored.clock and Clock(*stored.clock),
    )
