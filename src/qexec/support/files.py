"""Reading text within a size limit, and writing files whole or not at all."""

import os
import uuid
from pathlib import Path
from typing import TypeAlias

from qexec.errors import ExecutionError, InputError
from qexec.support.limits import check_limit

PathLike: TypeAlias = str | os.PathLike[str]


def read_text(path: PathLike, max_bytes: int) -> str:
    """A UTF-8 file's text, without any byte-order mark and with plain line ends."""
    try:
        check_limit(Path(path).stat().st_size, max_bytes, f"bytes in {path}")
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from error


def write_atomically(path: PathLike, content: str | bytes) -> None:
    """After a crash or a full disk, the file holds either its old or its new content."""
    target = Path(path)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as stream:
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise ExecutionError(f"Cannot write {target}: {error.strerror}.") from error
    finally:
        if partial.exists():
            partial.unlink()
