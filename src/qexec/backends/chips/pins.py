"""The calibration behind each paid request, kept beside the journal.

IBM recalibrates daily, which changes the best layout and the number of tiles. A request that is
repeated after a crash must be laid out as it first was, or its job's bits would be misread.
"""

import hashlib
from functools import cache, lru_cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from qexec.backends.chips.chip import Chip
from qexec.backends.jobs.shelf import default_folder
from qexec.errors import ExecutionError
from qexec.files import read_text, write_atomically
from qexec.limits import MAX_CIRCUIT_BYTES


class Pins:
    """Calibrations in files named by their content, so each is stored once."""

    def __init__(self, journal: Path | None, live: Chip) -> None:
        self._folder = (journal.parent if journal else default_folder()) / "calibrations"
        self._live = live
        self._stored = _adapter().dump_json(live)
        self._name = hashlib.sha256(self._stored).hexdigest()[:16]

    def pin_live(self) -> str:
        """Gives the name to recall it by."""
        if not (path := self._folder / f"{self._name}.json").exists():
            write_atomically(path, self._stored)
        return self._name

    def recall(self, name: str) -> Chip:
        return self._live if name == self._name else _load(self._folder / f"{name}.json")


@cache
def _adapter() -> TypeAdapter[Chip]:
    return TypeAdapter(Chip)


@lru_cache(maxsize=8)
def _load(path: Path) -> Chip:
    try:
        return _adapter().validate_json(read_text(path, MAX_CIRCUIT_BYTES))
    except ValidationError as error:
        raise ExecutionError(
            f"{path} is damaged, and a recorded job cannot be read without it. Restore it."
        ) from error
