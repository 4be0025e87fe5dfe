"""From a data file of any kind to text. Workbooks and Parquet files become CSV."""

import csv
import gzip
import io
from contextlib import suppress
from pathlib import Path

from qexec.errors import InputError, listing
from qexec.support.display import one_line
from qexec.support.files import PathLike
from qexec.support.imports import import_in_turn
from qexec.support.limits import MAX_DATA_BYTES, check_limit

WORKBOOK, PARQUET = "workbook", "parquet"
# With no such list, one stray byte makes English pass for Chinese.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NOTE_LINES = 5


def decode(path: PathLike, encoding: str | None, sheet: str | None) -> tuple[str, str]:
    """A file's text with plain line ends, and its encoding or else `WORKBOOK` or `PARQUET`."""
    try:
        check_limit(Path(path).stat().st_size, MAX_DATA_BYTES, f"bytes in {path}")
        data = Path(path).read_bytes()
        if data.startswith(b"\x1f\x8b"):
            data = gzip.open(io.BytesIO(data)).read(MAX_DATA_BYTES + 1)  # noqa: SIM115
            check_limit(len(data), MAX_DATA_BYTES, f"unpacked bytes in {path}")
        if _is_archive(data):
            raise InputError(f"{path} is an archive. Unpack it, or pack one table with gzip.")
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            text, encoding = _from_workbook(data, path, sheet), WORKBOOK
        elif data.startswith(b"PAR1") and b"\0" in data:
            text, encoding = _from_parquet(data), PARQUET
        else:
            text, encoding = _from_bytes(data, encoding)
    except InputError:
        raise
    except Exception as error:  # Each library has its own kinds for a damaged file.
        cause = getattr(error, "strerror", None) or one_line(str(error))
        remedy = " Save it as UTF-8, or name its encoding with --encoding." * isinstance(
            error, UnicodeError
        )
        raise InputError(f"Cannot read {path}: {cause}.{remedy}") from error
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), encoding


def _is_archive(data: bytes) -> bool:
    """A workbook is a zip file too, and has a part under one of these names."""
    if data.startswith(b"PK\x03\x04"):
        return not any(part in data for part in (b"xl/workbook", b"content.xml"))
    return data.startswith(b"\xfd7zXZ") or (data[:3], data[4:10]) == (b"BZh", b"1AY&SY")


def _from_bytes(data: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding:
        return data.decode(encoding), encoding
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return data.decode(), "utf-8"
    matches = import_in_turn("charset_normalizer").from_bytes(data, cp_isolation=_ENCODINGS)
    if (best := matches.best()) is None or "\0" in str(best):
        raise UnicodeError("it is not plain text in UTF-8, UTF-16 or Windows-1252")
    return str(best), best.encoding.replace("_", "-")


def _from_workbook(data: bytes, path: PathLike, wanted: str | None) -> str:
    book = import_in_turn("python_calamine").load_workbook(io.BytesIO(data))
    sheets = {
        name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
    }
    filled = [name for name, s in sheets.items() if s.height > (1 if s.width > 1 else _NOTE_LINES)]
    if wanted not in sheets and (wanted or len(filled) > 1):
        raise InputError(f"{path} has the sheets {listing(sheets)}. Name one with --sheet.")
    sheet, text = sheets[wanted or [*filled, *sheets][0]], io.StringIO()
    # A workbook stores the label 1 as 1.0.
    csv.writer(text).writerows(
        [repr(cell).removesuffix(".0") if isinstance(cell, float) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False)
    )
    return text.getvalue()


def _from_parquet(data: bytes) -> str:
    table, text = import_in_turn("pyarrow.parquet").ParquetFile(io.BytesIO(data)), io.BytesIO()
    import_in_turn("pyarrow.csv").write_csv(table.read(use_threads=False), text)
    return text.getvalue().decode()
