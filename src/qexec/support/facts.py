"""A result as a few named figures: aligned lines in a terminal, and a table in a notebook."""

import html
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from qexec.support.attribute_docs import with_attribute_help
from qexec.support.display import printable

_Class = TypeVar("_Class", bound=type)


def as_lines(facts: Mapping[str, Any]) -> str:
    """One aligned line for each fact that has a value."""
    shown = _shown(facts)
    width = max(map(len, shown), default=0)
    return "\n".join(f"{name:<{width}}  {text}" for name, text in shown.items())


def shown_briefly(facts_of: Callable[[Any], Mapping[str, Any]]) -> Callable[[_Class], _Class]:
    """Make a class print as these facts, in place of all its arrays."""

    def text(self: Any) -> str:
        return f"{type(self).__name__}\n  " + as_lines(facts_of(self)).replace("\n", "\n  ")

    def table(self: Any) -> str:
        cells = (map(html.escape, pair) for pair in _shown(facts_of(self)).items())
        rows = "".join("<tr><th>{}</th><td>{}</td></tr>".format(*pair) for pair in cells)
        return f"<table><caption>{type(self).__name__}</caption>{rows}</table>"

    def decorate(kind: Any) -> Any:
        kind.__repr__, kind._repr_html_ = text, table
        return with_attribute_help(kind)

    return decorate


def _shown(facts: Mapping[str, Any]) -> dict[str, str]:
    return {
        printable(name.replace("_", " ").replace("qpu", "QPU")): printable(_text(value))
        for name, value in facts.items()
        if value is not None
    }


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{k.replace('_', ' ')} {_text(v)}" for k, v in value.items() if v)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else " ".join(str(value).split("\n"))
