"""Pregroup types, and the tags that stand for them."""

import re
from typing import NamedTuple, TypeAlias

from qexec.errors import InputError
from qexec.support.caching import recalled


class Atom(NamedTuple):
    name: str
    z: int = 0
    """Right adjoints less left adjoints. A cup joins `z` on its left to `z + 1` on its right."""

    def __str__(self) -> str:
        return self.name + ".l" * -self.z + ".r" * self.z

    def adjoint(self, z: int) -> "Atom":
        return Atom(self.name, self.z + z)


Type: TypeAlias = tuple[Atom, ...]

NOUN, SENTENCE = Atom("n"), Atom("s")

# Where a tag has several types, the parser prefers the earlier ones.
TAGS = {
    "N": ["n"],
    "ADJ": ["n n.l"],
    "DET": ["n n.l"],
    "IV": ["n.r s"],
    "TV": ["n.r s n.l"],
    "V": ["n.r s n.l"],
    "DTV": ["n.r s n.l n.l"],
    "AUX": ["n.r s s.l n"],
    "ADV": ["s.r s", "n.r s s.l n", "s s.l"],
    "PREP": ["n.r n n.l", "s.r s n.l"],
    "CONJ": ["n.r n n.l", "s.r s s.l", "s.r n.r.r n.r s s.l n"],
    "RPRON": ["n.r n s.l n", "n.r n n.l.l s.l"],
}
OPEN_CLASSES = ("N", "TV", "ADJ", "IV")
_ATOM = re.compile(r"([a-z][a-z0-9]*)((?:\.[lr]+)*)")


def spell(type_: Type) -> str:
    """A type as text, as in the names of lambeq's symbols."""
    return "@".join(map(str, type_))


@recalled(mebibytes=1)
def types_of(label: str) -> tuple[Type, ...]:
    """The types that a tag stands for, or the one type that is spelt out."""
    return tuple(map(read_type, TAGS.get(label.upper(), [label])))


def read_type(text: str) -> Type:
    """The type that a text such as `n.r@s@n.l` spells."""
    matches = [_ATOM.fullmatch(part) for part in text.replace("@", " ").split()]
    if not matches or not all(matches):
        raise InputError(
            f"{text!r} is neither a tag ({', '.join(TAGS)}) nor a type such as n.r@s@n.l."
        )
    return tuple(Atom(m[1], m[2].count("r") - m[2].count("l")) for m in matches if m)
