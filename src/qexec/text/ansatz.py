"""The circuit of each word, from one of lambeq's ansaetze.

A word's circuit depends only on its numbers of qubits. So lambeq is asked once for each size, and
the answers are stored in the model, which can then put together any shape without lambeq.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from qexec.errors import InputError, import_extra
from qexec.text.diagram import Box, Diagram, wiring
from qexec.text.fragment import Fragment, Slot
from qexec.text.lambeq_circuits import read_fragment
from qexec.text.lambeq_objects import lambeq_type, lambeq_word
from qexec.text.symbol_names import split_angle_name
from qexec.text.types import NOUN, Atom, Type

ANSATZ_CLASSES = {
    "iqp": "IQPAnsatz",
    "sim4": "Sim4Ansatz",
    "sim9": "Sim9Ansatz",
    "sim9cx": "Sim9CxAnsatz",
    "sim14": "Sim14Ansatz",
    "sim15": "Sim15Ansatz",
    "strongly-entangling": "StronglyEntanglingAnsatz",
}
CUSTOM = "custom"
MAX_LAYERS = 100


@dataclass(frozen=True)
class Ansatz:
    name: str
    widths: dict[str, int]
    """Qubits per wire, by the name of its type. Other types are as wide as nouns."""
    layers: int = 1
    fragments: dict[str, Fragment] = field(default_factory=dict)
    """The circuits fetched so far. Their symbols are numbered as lambeq numbers them."""
    instance: Any = field(default=None, compare=False)
    """The user's own lambeq ansatz, which no model file can hold."""
    discard: bool = False
    """Whether a box's spare qubits are traced out, and not post-selected."""

    def width(self, type_: Type) -> int:
        return sum(self.widths.get(atom.name, self.widths.get(NOUN.name, 1)) for atom in type_)

    def fragment(self, box: Box) -> Fragment:
        key = f"{self.width(box.dom)}>{self.width(box.cod)}" + "*" * (box.z % 2)
        key += "+" * box.daggered
        if key not in self.fragments:
            self.fragments[key] = self._fetch("word", box)
        return self.fragments[key]

    def n_weights(self, dom: Iterable[int], cod: Iterable[int]) -> int | None:
        """Of a word whose wires are this wide, if its circuit has been fetched."""
        fragment = self.fragments.get(f"{sum(dom)}>{sum(cod)}")
        return None if fragment is None else fragment.n_weights

    def check_ignores_words(self, diagrams: Iterable[Diagram]) -> None:
        """A user's ansatz may look at a word's name, and one circuit per size would hide that."""
        words = {
            (diagram.words[node.word], node.box._replace(offset=0))
            for diagram in diagrams
            for node in wiring(diagram.shape).nodes
            if node.box.role == "word"
        }
        for word, box in sorted(words):
            if self._fetch(word, box) != self.fragment(box):
                raise _not_by_size(word)

    def _fetch(self, word: str, box: Box) -> Fragment:
        ansatz = self._lambeq(box.dom + box.cod)
        try:
            circuit = ansatz(lambeq_word(word, box))
        except KeyError as error:
            raise InputError(
                f"The ansatz has no size for the type {error}. Add it to the ansatz's ob_map."
            ) from error
        except ValueError as error:
            raise InputError(f"The ansatz cannot take the type of a word: {error!r}.") from error
        fragment, names = read_fragment(circuit)
        symbols = [split_angle_name(name) for name in names]
        if any(owner != word or not kind for owner, kind, _ in symbols):
            raise _not_by_size(word)
        slots = tuple(Slot(symbols[symbol][2], scale) for symbol, scale in fragment.slots)
        return replace(fragment, slots=slots, selected=() if self.discard else fragment.selected)

    def _lambeq(self, atoms: Type) -> Any:
        if callable(self.instance):
            return self.instance
        if self.name not in ANSATZ_CLASSES:
            raise InputError(
                "The model came from your own lambeq ansatz or circuits, and holds no circuit "
                "for a word of this size. Apply the ansatz yourself, and pass the circuits."
            )
        lambeq = import_extra("lambeq", "lambeq")
        plain = {(Atom(atom.name),) for atom in atoms}
        widths = {lambeq_type(type_): self.width(type_) for type_ in plain}
        return getattr(lambeq, ANSATZ_CLASSES[self.name])(widths, n_layers=self.layers)


def _not_by_size(word: str) -> InputError:
    return InputError(
        f"The ansatz treats {word!r} unlike other words of its size, or shares its symbols. "
        "Apply the ansatz yourself, and pass the circuits."
    )


def ansatz_name(given: str) -> str:
    """The name of the ansatz that the user means, who may give lambeq's class name."""
    plain = given.lower().replace("-", "").replace("_", "").removesuffix("ansatz")
    names = {name.replace("-", ""): name for name in (*ANSATZ_CLASSES, "spider")}
    if plain not in names:
        raise InputError(f"Unknown ansatz {given!r}. Choose from: {', '.join(names.values())}.")
    return names[plain]


def is_spider(given: Any) -> bool:
    """Of a name or a lambeq ansatz. Raises `InputError` for one that qexec cannot use."""
    if given is None or isinstance(given, str):
        return ansatz_name(given or "iqp") == "spider"
    lambeq = import_extra("lambeq", "lambeq")
    if isinstance(given, lambeq.CircuitAnsatz):
        return False
    if type(given) is lambeq.SpiderAnsatz and given.max_order == 2 and given.uncurry.left:
        return True
    if isinstance(given, type):
        raise InputError(f"ansatz= is the class {given.__name__}. Give an instance, or a name.")
    raise InputError(
        f"This {type(given).__name__} is no ansatz that qexec can use. Give a name, one of "
        "lambeq's circuit ansaetze, or a SpiderAnsatz with its default settings."
    )
