"""An append-only file of JSON records, each on the disk before anything relies on it."""

import base64
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from qexec.errors import ExecutionError, InputError
from qexec.formats.versions import FORMAT_VERSION

Record: TypeAlias = dict[str, Any]
_OPENING = b'{"event":"journal","format":"qexec","version":'
_HEADERS = [b"%b%d}\n" % (_OPENING, version) for version in range(1, FORMAT_VERSION + 1)]


class JournalBusy(InputError):
    """Another writer holds the journal."""


class Journal:
    """Anyone may read it. Writing needs the lock, which the system frees if the process dies."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._lock = FileLock(f"{self.path}.lock", timeout=0, thread_local=False)
        self._end = 0

    @property
    def locked(self) -> bool:
        return self._lock.is_locked

    def lock(self) -> None:
        with self._disk():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire()
            except Timeout:
                raise JournalBusy(
                    f"{self.path} is in use by another run or backend. "
                    "Wait for it to end, or give this one its own journal."
                ) from None

    def unlock(self) -> None:
        self._lock.release(force=True)

    def read(self) -> list[Record]:
        """A last line with no line end was torn by a crash. Nothing has relied on it."""
        with self._disk():
            data = self.path.read_bytes() if self.path.exists() else b""
        if not any(header.startswith(data[: len(header)]) for header in _HEADERS):
            if data.startswith(_OPENING):
                raise InputError(f"{self.path} was written by a later release. Upgrade qexec.")
            raise InputError(f"{self.path} is not a qexec journal. Name another file.")
        self._end = data.rfind(b"\n") + 1
        lines = data[: self._end].splitlines()[1:]
        return [self._parse(line, number) for number, line in enumerate(lines, 2)]

    def append(self, record: Record) -> None:
        """Only after `lock` and `read`. Writes over what a crash or a full disk left half done."""
        new = not self._end
        line = _HEADERS[-1] * new + json.dumps(record, separators=(",", ":")).encode() + b"\n"
        with self._disk():
            with self.path.open("ab") as stream:
                if stream.tell() < self._end:
                    raise ExecutionError(f"{self.path} was deleted or cut short while in use.")
                stream.truncate(self._end)
                stream.write(line)
                stream.flush()
                os.fsync(stream.fileno())
            if new:
                _sync_folder(self.path.parent)
        self._end += len(line)

    def damaged(self, line: int) -> InputError:
        return InputError(
            f"{self.path}, line {line}: the journal is damaged, so its jobs cannot be trusted. "
            "Restore the file from a copy."
        )

    def _parse(self, line: bytes, number: int) -> Record:
        try:
            return dict(json.loads(line))
        except (ValueError, TypeError):
            raise self.damaged(number) from None

    @contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ExecutionError(
                f"Cannot use the journal {self.path}: {error.strerror}. "
                "Put that right and resume; no job is lost."
            ) from error


def _sync_folder(folder: Path) -> None:
    """A new file survives a power cut only once its folder is synced too."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def encode(array: NDArray[Any]) -> Record:
    """Bits are packed. Anything else is stored as float32."""
    bits = array.dtype == bool
    raw = np.packbits(array) if bits else array.astype("<f4")
    text = base64.b64encode(zlib.compress(raw.tobytes(), 1)).decode()
    return {"shape": array.shape, "bits" if bits else "floats": text}


def decode(record: Record) -> NDArray[Any]:
    raw = zlib.decompress(base64.b64decode(record.get("bits") or record["floats"]))
    if "bits" not in record:
        return np.frombuffer(raw, "<f4").reshape(record["shape"])
    flat = np.unpackbits(np.frombuffer(raw, np.uint8), count=np.prod(record["shape"]))
    return flat.view(bool).reshape(record["shape"])
