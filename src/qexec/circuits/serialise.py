"""Templates as JSON values."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter

from qexec.circuits.template import Template


@cache
def _adapter() -> TypeAdapter[Template]:
    return TypeAdapter(Template)


def template_to_json(template: Template) -> dict[str, Any]:
    stored: dict[str, Any] = _adapter().dump_python(template, mode="json", exclude={"simplified"})
    return stored


def template_from_json(stored: dict[str, Any]) -> Template:
    """Raises `ValueError` if `stored` is not a template."""
    return _adapter().validate_python({**stored, "simplified": False})
