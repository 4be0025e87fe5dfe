"""Numbers as a spreadsheet formats them: money, percentages and thousands separators."""

import math
import re

from qexec.datasets.cells import MINUS, is_absent, is_number

_FORMATTED = re.compile(r"([+-]?)([$€£¥]?)\s?([+-]?)([0-9][0-9.,'\s]*?)\s?([%$€£¥]?)")
_WITH_POINTS = re.compile(r"([0-9]+|[1-9][0-9]{0,2}([,'\s])[0-9]{3}(\2[0-9]{3})*)(\.[0-9]+)?")
_SWAPPED = str.maketrans(",.", ".,")
_LONGEST = 40


def is_formatted(cell: str) -> bool:
    """Whether it is a number with a currency, a percent sign or thousands separators."""
    parts = None if is_number(cell) else _parts(cell)
    return bool(parts and any(_number(parts[2], c) >= 0 for c in (0, 1)))


def read_formatted(cells: list[str], decimal_commas: bool, sure: bool) -> list[float] | None:
    """A column's numbers, with NaN for a missing one, if all its cells have one clear format.

    Unless it is `sure` to hold numbers, separators in a single cell are likelier a slip.
    """
    filled = [cell for cell in cells if not is_absent(cell)]
    if not (formatted := sum(map(is_formatted, filled))):
        return None
    parts = [found for found in map(_parts, filled) if found]
    if len(parts) < len(filled) or len({mark for _, mark, _ in parts}) > 1:
        return None
    if not ((mark := parts[0][1]) or sure or formatted > 1):
        return None
    readings = [[sign * _number(digits, commas) for sign, _, digits in parts] for commas in (0, 1)]
    possible = [numbers for numbers in readings if not any(map(math.isnan, numbers))]
    if len(possible) == 2 and readings[0] != readings[1]:  # Such as 1,234 throughout.
        pointed = mark == "%" and not any("," in digits for _, _, digits in parts)
        known = decimal_commas or pointed or mark in ("$", "£", "¥")
        possible = [readings[decimal_commas]] * known
    if not possible:
        return None
    found = dict(zip(filled, possible[0], strict=True))
    # A workbook holds 45% as 0.45, and its export must mean the same.
    return [found.get(cell, math.nan) / (100 if mark == "%" else 1) for cell in cells]


def _parts(cell: str) -> tuple[int, str, str] | None:
    """Its sign, its currency or percent sign, and its digits. Accountants bracket a loss."""
    if len(cell) > _LONGEST:
        return None
    loss = cell.startswith("(") and cell.endswith(")")
    if not (found := _FORMATTED.fullmatch(cell[1:-1] if loss else cell.replace(MINUS, "-"))):
        return None
    first, before, second, digits, after = found.groups()
    if len(first + second) + loss > 1 or (before and after):
        return None
    return -1 if loss or "-" in first + second else 1, before + after, digits


def _number(digits: str, decimal_commas: int) -> float:
    """NaN unless the digits are written that way."""
    digits = digits.translate(_SWAPPED) if decimal_commas else digits
    return float(re.sub(r"[,'\s]", "", digits)) if _WITH_POINTS.fullmatch(digits) else math.nan
