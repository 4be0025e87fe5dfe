"""The docstrings of attributes, which Python drops, read back from their source."""

import ast
import inspect
import re
from itertools import pairwise
from typing import Any, TypeVar

_Class = TypeVar("_Class", bound=type)


def attribute_docs(owner: Any) -> dict[str, str]:
    """Those of a class, or of all classes in a module."""
    return {
        re.split("[: ]", ast.unparse(name))[0]: inspect.cleandoc(ast.literal_eval(text.value))
        for node in ast.parse(inspect.getsource(owner)).body
        if isinstance(node, ast.ClassDef)
        for name, text in pairwise(node.body)
        if isinstance(name, ast.AnnAssign | ast.Assign) and isinstance(text, ast.Expr)
    }


def with_attribute_help(kind: _Class) -> _Class:
    """Make `help` list a class's attributes. The source is read only when it is asked for."""
    summary = inspect.cleandoc(kind.__doc__ or "")

    class Help:
        def __get__(self, instance: object, owner: type | None = None) -> str:
            lines = [f"\n    {name}: {text}" for name, text in attribute_docs(kind).items()]
            return summary + "\n\nAttributes:" * bool(lines) + "".join(lines)

    kind.__doc__ = Help()  # type: ignore[assignment]
    return kind
