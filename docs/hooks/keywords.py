"""Shows each keyword once in the API reference, and links to it from every call that takes it."""

from collections.abc import Iterator
from typing import Any

import griffe

_HOME = "options.keywords"


class Keywords(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        groups = {name: kind for name, kind in pkg[_HOME].classes.items() if not kind.is_alias}
        pkg[_HOME].docstring = None  # It is written for those who add a keyword.
        for group in groups.values():
            for keyword in group.members.values():
                keyword.annotation = _plain(keyword.annotation)
        for call in _calls(pkg):
            if call.docstring and (group := groups.get(_group_of(call))):
                keywords = sorted(group.all_members.items())
                links = (f"[`{name}`][{keyword.canonical_path}]" for name, keyword in keywords)
                call.docstring.value += f"\n\n**Keywords:** {', '.join(links)}."


def _calls(parent: griffe.Object) -> Iterator[griffe.Function]:
    for member in parent.members.values():
        if isinstance(member, griffe.Function):
            yield member
        elif isinstance(member, griffe.Object):
            yield from _calls(member)


def _group_of(call: griffe.Function) -> str:
    """The name in `**keywords: Unpack[...]`."""
    last = [str(parameter.annotation) for parameter in call.parameters][-1:]
    return "".join(last).removeprefix("Unpack[").removesuffix("]")


def _plain(annotation: Any) -> Any:
    """Without the validators and the placeholders of flags."""
    if isinstance(annotation, griffe.ExprBinOp):
        return griffe.ExprBinOp(_plain(annotation.left), "|", _plain(annotation.right))
    if isinstance(annotation, griffe.ExprSubscript) and str(annotation.left) == "Annotated":
        return _plain(annotation.slice.elements[0])
    return annotation
