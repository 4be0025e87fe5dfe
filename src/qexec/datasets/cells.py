"""What one cell of a file says: a number, a name, or nothing."""

import math
import re
import unicodedata

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
_INFINITE = {"inf", "infinity"}
_INVISIBLE = dict.fromkeys([0x200B, 0xFEFF])
_MINUS = "\N{MINUS SIGN}"


def folded(name: str) -> str:
    """A name without the differences that people do not mean: letter case and stray spaces."""
    return tidied(unicodedata.normalize("NFKC", name).casefold())


def tidied(text: str) -> str:
    """A text in a form that is equal for all that look the same on a screen."""
    return " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())


def shown(cell: str) -> str:
    """A cell for a message: quoted, and cut short."""
    return repr(cell if len(cell) <= 40 else cell[:37] + "...")


def is_number(cell: str) -> bool:
    """Whether it is a number, with either a decimal point or a decimal comma."""
    return bool(_NUMBER.fullmatch(cell.replace(_MINUS, "-")))


def is_missing(cell: str) -> bool:
    """Whether it is empty, or a usual way to write that a value is missing."""
    return cell.strip().casefold() in _MISSING


def is_value(cell: str) -> bool:
    """Whether it is what a numeric column may hold, even by mistake, and so no column's name."""
    unusable = is_missing(cell) or cell.lstrip("+-").casefold() in _INFINITE
    return is_number(cell) or (bool(cell) and unusable)


def may_be_thousands(cell: str) -> bool:
    """Whether it is like 1,234 or 1.234, which only the rest of the file can explain."""
    return bool(_GROUPED.fullmatch(cell.replace(_MINUS, "-")))


def shows_decimal_comma(cell: str) -> bool:
    """Whether it proves that its file writes decimal commas."""
    return "," in cell and is_number(cell) and not may_be_thousands(cell)


def to_number(cell: str) -> float:
    """The finite number in a cell. Raises `ValueError` with the reason if there is none."""
    if is_missing(cell):
        raise ValueError("the value is missing. Fill it in, or remove the row.")
    if not is_number(cell):
        raise ValueError(
            f"{shown(cell)} is not a finite number. "
            "Write numbers without units or thousands separators."
        )
    number = float(cell.replace(_MINUS, "-").replace(",", "."))
    if not math.isfinite(number):
        raise ValueError(f"{shown(cell)} is too large to be a finite number.")
    return number
