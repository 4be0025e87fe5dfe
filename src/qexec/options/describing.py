"""Showing the keywords of a call in its signature and its help."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from qexec.options import keywords
from qexec.support.attribute_docs import attribute_docs

_Function = TypeVar("_Function", bound=Callable[..., Any])
_DRY_RUN = "Run nothing, and return a `Forecast` of what the call would spend."


@cache
def descriptions() -> dict[str, str]:
    """Of every keyword."""
    return attribute_docs(keywords)


def documented(kind: type) -> Callable[[_Function], _Function]:
    """Spell out a function's `**keywords`, for `help`, notebooks and scikit-learn."""

    def spell_out(function: _Function) -> _Function:
        signature = inspect.signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        names = [name for name in kind.__annotations__ if name not in signature.parameters]
        more = [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None) for n in names]
        lines = [f"    dry_run: {_DRY_RUN}"] * ("dry_run" in signature.parameters)
        lines += [f"    {name}: {descriptions()[name]}" for name in names]
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keyword Args:", *lines])
        function.__dict__["__signature__"] = signature.replace(parameters=own + more)
        return function

    return spell_out
