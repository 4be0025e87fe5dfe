"""What one cell of a file says: a number, a name, or nothing."""

import math
import re
import unicodedata

_NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
# These are categories in a column of text.
_NO_NUMBER = {"-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "none", "missing", "nat", "unknown"}
_ERROR = re.compile(r"#(DIV/0|VALUE|REF|NUM|NULL)!|#NAME\?")
_AMOUNT = re.compile(r"[-+(<>~]?[$€£¥]? ?-?[0-9][0-9.,' \xa0\u202f]*([%$€£)-]|[^\W\d]{1,3})?")
_DOTTED_DATE = re.compile(r"[0-9]{1,4}\.[0-9]{1,2}\.[0-9]{1,4}( .*)?")
TRUTH = {"true": 1, "false": 0}
_INFINITE = {"inf", "infinity"}
_INVISIBLE = dict.fromkeys([0x200B, 0xFEFF])
MINUS = "\N{MINUS SIGN}"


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
    return bool(_NUMBER.fullmatch(cell.replace(MINUS, "-")))


def is_missing(cell: str) -> bool:
    """Whether it is empty, or a usual way to write that a value is missing."""
    return cell.strip().casefold() in _MISSING


def is_error(cell: str) -> bool:
    """Whether it is a spreadsheet's formula that has failed."""
    return bool(_ERROR.fullmatch(cell))


def is_absent(cell: str) -> bool:
    """Whether it stands for a missing number, as a dash or a spreadsheet's error also does."""
    return is_missing(cell) or cell.casefold() in _NO_NUMBER or is_error(cell)


def is_value(cell: str) -> bool:
    """Whether it is what a numeric column may hold, even by mistake, and so no column's name."""
    if is_number(cell) or is_error(cell):
        return True
    return bool(cell) and (is_missing(cell) or cell.lstrip("+-").casefold() in _INFINITE)


def is_amount(cell: str) -> bool:
    """Whether it is a number with a unit or with thousands separators."""
    return bool(_AMOUNT.fullmatch(cell)) and not _DOTTED_DATE.fullmatch(cell)


def is_measured(amount: str) -> bool:
    """Whether an amount is surely no name of a category, as 1st or 4WD may be."""
    return any(mark in amount for mark in ".,%$€£¥")


def is_phrase(cell: str) -> bool:
    return sum(any(map(str.isalpha, word)) for word in cell.split()) > 1


def has_words(sentence: str) -> bool:
    """An emoji is a word, and punctuation is none."""
    return sentence[:1].isalnum() or any(unicodedata.category(c)[0] not in "PZC" for c in sentence)


def may_be_thousands(cell: str) -> bool:
    """Whether it is like 1,234 or 1.234, which only the rest of the file can explain."""
    return bool(_GROUPED.fullmatch(cell.replace(MINUS, "-")))


def shows_decimal_comma(cell: str) -> bool:
    """Whether it proves that its file writes decimal commas."""
    return "," in cell and is_number(cell) and not may_be_thousands(cell)


def to_number(cell: str, decimal_commas: bool = False) -> float:
    """A cell's finite number, or NaN if it is missing. Raises `ValueError` with the reason."""
    if not is_number(cell):
        if is_absent(cell) or cell.casefold() in TRUTH:
            return TRUTH.get(cell.casefold(), math.nan)
        raise ValueError(
            f"{shown(cell)} is not a finite number. Write numbers without units or thousands "
            "separators, and leave a missing one empty. Or leave the column out of training with "
            "--drop."
        )
    if may_be_thousands(cell) and ("," in cell) != decimal_commas:
        raise ValueError(
            f"{shown(cell)} may be a fraction or a number in thousands. "
            "Use decimal points throughout, and no thousands separators."
        )
    number = float(cell.replace(MINUS, "-").replace(",", "."))
    if not math.isfinite(number):
        raise ValueError(f"{shown(cell)} is too large to be a finite number.")
    return number
