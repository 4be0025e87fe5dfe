"""The type that a sentence reduces to, whose wire carries its class."""

from collections import Counter
from collections.abc import Sequence

from qexec.datasets.dataset import Dataset
from qexec.errors import InputError, warn
from qexec.text.diagram import Diagram, Shape, wiring
from qexec.text.refusals import places
from qexec.text.types import Type, spell


def output_types(diagrams: Sequence[Diagram | InputError]) -> tuple[Type, ...]:
    """The types that the diagrams reduce to, the commonest first."""
    found = Counter(wiring(d.shape).output_type for d in diagrams if isinstance(d, Diagram))
    return tuple(type_ for type_, _ in found.most_common())


def check_output(shape: Shape, trained: tuple[Type, ...]) -> None:
    """Refuse a sentence whose type no training sentence had."""
    if (found := wiring(shape).output_type) not in trained:
        raise InputError(
            f"This has the type {spell(found)!r}, and the model reads the class from "
            f"{' or '.join(repr(spell(type_)) for type_ in trained)} (s is a sentence, and n a "
            "noun phrase). Reword it, or remove it."
        )


def warn_of_mixed_outputs(data: Dataset, diagrams: Sequence[Diagram], usual: Type) -> None:
    """Name the training rows that do not reduce to the `usual` type."""
    if rows := [row for row, d in enumerate(diagrams) if wiring(d.shape).output_type != usual]:
        warn(
            f"{data.source}, {places(data, rows, 8)}: not of the type {spell(usual)!r} like the "
            "rest (s is a sentence, and n a noun phrase). The class is read from the wire left."
        )
