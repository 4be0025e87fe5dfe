"""Where a report goes. It replaces an earlier report there, and never anything else."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from qexec.errors import InputError
from qexec.report.records import Record
from qexec.support.files import write_atomically

PAGE = "index.html"
_HEAD_BYTES = 512


def signature(name: str) -> str:
    """The mark by which a report knows its own files.

    Near the start of each file. With the name in it, a renamed copy counts as the user's.
    """
    return f"qexec report: {name}"


def is_ours(path: Path) -> bool:
    """Whether a report wrote this file."""
    try:
        with path.open("rb") as stream:
            return signature(path.name).encode() in stream.read(_HEAD_BYTES)
    except OSError:
        return False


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
            raise InputError(f"{path} is not from a report, and is kept. Choose another --out.")


def replace_report(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write a report's files, and remove the pictures that an earlier one left."""
    check_free(folder, list(contents))
    for name, content in contents.items():
        write_atomically(folder / name, content)
    for path in folder.glob("*.png"):
        if path.name not in contents and is_ours(path):
            path.unlink()
