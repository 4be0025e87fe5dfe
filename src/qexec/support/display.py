"""What the progress bar, the command line and the report share in showing things."""

import re
import sys

NO_LOSS = 0.9999
"""Survival from here up is rounding error, and is not worth showing."""
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Text that cannot steer a terminal or reorder a line: control characters become escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    """On standard error, above any progress bar."""
    from tqdm import tqdm

    tqdm.write(message, file=sys.stderr)
