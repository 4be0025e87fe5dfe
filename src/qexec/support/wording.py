"""Naming an option in the caller's terms: a flag on the command line, a keyword in Python.

Messages are written once, with flags.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

KEYWORDS = {"dry_run", "values"}
"""Any other word that looks like a flag is a user's own text. The options add theirs."""
_on_command_line = ContextVar("on_command_line", default=False)
_CHOICES = (
    "qujax|aer|ibmq|pytket|auto|job|batch|session|hamming|brier|adam|gd|gauss-newton|spsa-classic|spsa|shift|"
    "dense|re-uploading|regression|balanced|"
    "native|float32|float64|pregroup|spacy|spiders|spider|cups|stairs|bobcat|sequence|tree"
)
_FLAG = re.compile(
    r"""(?P<kept>(?<!\w)(?:'[^'\n]*'|"[^"\n]*"|`[^`\n]*`)(?!\w))"""  # Users' text, or a command.
    r"|(?<![^\s(])--(?P<negated>no-)?(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w/]|\.\w)"
    rf"(?: (?:(?P<choice>(?:{_CHOICES})(?:(?:,| or) (?:{_CHOICES}))*)|(?P<pair>\w+=(?:\w+|\.{{3}}))"
    r"|(?P<literal>\d+(?:\.\d+)?|[A-Z]+(?::[A-Z]+)?|'[^'\n]*'))(?![\w-]))?"
)


@contextmanager
def on_command_line() -> Iterator[None]:
    """Messages made in this block keep their flags."""
    token = _on_command_line.set(True)
    try:
        yield
    finally:
        _on_command_line.reset(token)


def in_callers_terms(message: str) -> str:
    """In Python, `--backend aer` becomes `backend='aer'`, and `--max-shots` `max_shots=`."""
    return message if _on_command_line.get() else _FLAG.sub(_as_keyword, message)


def call_text(name: str, path: object) -> str:
    """How the caller would make this call on a path."""
    if _on_command_line.get():
        return f"qexec {name} {shlex.quote(str(path))}"
    return f"qexec.{name}({str(path)!r})"


def _as_keyword(match: re.Match[str]) -> str:
    if match["kept"] or match["name"].replace("-", "_") not in KEYWORDS:
        return match[0]
    value = re.sub(_CHOICES, r"'\g<0>'", match["choice"] or "") or match["literal"] or ""
    if match["pair"]:
        value = "{{{!r}: {}}}".format(*match["pair"].replace("=true", "=True").split("="))
    value = "False" if match["negated"] else "True" if match["name"] == "dry-run" else value
    return f"{match['name'].replace('-', '_')}={value}"
