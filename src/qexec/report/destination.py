"""Where a report goes. It replaces an earlier report there, and never anything else."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from qexec.errors import InputError
from qexec.report.records import Record
from qexec.support.files import write_atomically

PAGE = "index.html"
_MARKED_BYTES = 512
# The last of a file's closing words, before which a comment moves nothing, and that comment.
_SEALS = {".svg": (b"</svg>", b"<!-- %b -->\n"), ".pdf": (b"startxref", b"%% %b\n")}


def signature(name: str) -> str:
    """The mark by which a report knows its own files.

    With the name in it, a renamed copy counts as the user's.
    """
    return f"qexec report: {name}"


def sealed(name: str, content: bytes) -> bytes:
    """A vector file with the mark and a checksum near its end.

    People retouch such figures, and editors keep comments. A changed one counts as the user's.
    """
    closing, comment = _SEALS[Path(name).suffix]
    body, _, rest = content.rpartition(closing)
    mark = f"{signature(name)} {zlib.crc32(content):08x}"
    return body + comment % mark.encode() + closing + rest


def is_ours(path: Path) -> bool:
    """Whether a report wrote this file."""
    mark, vector = signature(path.name).encode(errors="replace"), path.suffix in _SEALS
    try:
        with path.open("rb") as stream:
            stream.seek(max(path.stat().st_size - _MARKED_BYTES, 0) * vector)
            marked = mark in stream.read(_MARKED_BYTES)
        if not (marked and vector):
            return marked
        content = path.read_bytes()
    except OSError:
        return False
    before, _, after = content.rpartition(mark)
    unsealed = before[: before.rfind(b"\n") + 1] + after.partition(b"\n")[2]
    return sealed(path.name, unsealed) == content


def report_folder(records: Sequence[Record]) -> Path:
    """Where a report goes when the user names no folder."""
    first = records[0].path
    if len(records) > 1:
        return (first if first.name else first.resolve()).parent / "comparison"
    return first / "report" if records[0].is_run else first.with_name(f"{first.stem}-report")


def check_free(folder: Path, names: Sequence[str]) -> None:
    """Refuse to write over anything but an earlier report."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. --out takes a folder.")
    for path in (folder / name for name in names):
        if path.exists() and not is_ours(path):
            raise InputError(
                f"{path} is not from a report, or was edited since, and is kept. "
                "Rename it, or choose another --out."
            )


def replace_report(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write a report's files, and remove the pictures that an earlier one left."""
    check_free(folder, list(contents))
    for name, content in contents.items():
        write_atomically(folder / name, content)
    for path in [path for ending in (".png", *_SEALS) for path in folder.glob(f"*{ending}")]:
        if path.name not in contents and is_ours(path):
            path.unlink()
