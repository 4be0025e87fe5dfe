"""The calibration behind each paid request, kept beside the journal.

IBM recalibrates daily, which changes the best layout and the number of tiles. A request that is
repeated after a crash must be laid out as it first was, or its job's bits would be misread.
"""

import hashlib
from functools import cache, lru_cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from qexec.backends.chips.chip import Chip
from qexec.errors import ExecutionError
from qexec.files import read_text, write_atomically
from qexec.limits import MAX_CIRCUIT_BYTES


def pin(journal: Path, chip: Chip) -> str:
    """Store the calibration if it is new, and give the name to recall it by."""
    name, stored = _serialised(chip)
    if not _path(journal, name).exists():
        write_atomically(_path(journal, name), stored)
    return name


def recall(journal: Path, name: str, live: Chip) -> Chip:
    return live if name == _serialised(live)[0] else _load(_path(journal, name))


def _path(journal: Path, name: str) -> Path:
    return journal.with_name(f"{journal.name}.calibrations") / f"{name}.json"


@cache
def _adapter() -> TypeAdapter[Chip]:
    return TypeAdapter(Chip)


@lru_cache(maxsize=8)
def _serialised(chip: Chip) -> tuple[str, bytes]:
    stored = _adapter().dump_json(chip)
    return hashlib.sha256(stored).hexdigest()[:16], stored


@lru_cache(maxsize=8)
def _load(path: Path) -> Chip:
    try:
        return _adapter().validate_json(read_text(path, MAX_CIRCUIT_BYTES))
    except ValidationError as error:
        raise ExecutionError(
            f"{path} is damaged, and a recorded job cannot be read without it. Restore it."
        ) from error
