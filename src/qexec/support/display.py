"""What the progress bar, the command line and the report share in showing things."""

import re
import sys
from collections.abc import Callable

NO_LOSS = 0.9999
"""Survival from here up is rounding error, and is not worth showing."""
_LONGEST_LINE = 300
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text that cannot steer a terminal or reorder a line: control characters become escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def escaped(value: object, keep: Callable[[str], bool] = str.isprintable) -> str:
    """Text for a page or a picture, where line breaks and invisible characters show as escapes."""
    return "".join(c if keep(c) else ascii(c)[1:-1] for c in str(value))


def one_line(text: str) -> str:
    """Another program's words, to quote within a sentence: short, and all of them printable."""
    words = "".join(c if c.isprintable() else " " for c in text).split()
    return " ".join(words)[:_LONGEST_LINE].rstrip(". ")


def say(message: str) -> None:
    """On standard error, above any progress bar."""
    from tqdm import tqdm

    tqdm.write(message, file=sys.stderr)
