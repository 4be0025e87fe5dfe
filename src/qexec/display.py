"""What the progress bar, the command line and the report share in showing things."""

import sys

NO_LOSS = 0.9999
"""Survival from here up is rounding error, and is not worth showing."""


def say(message: str) -> None:
    """On standard error, above any progress bar."""
    from tqdm import tqdm

    tqdm.write(message, file=sys.stderr)
