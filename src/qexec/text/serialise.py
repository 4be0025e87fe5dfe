"""The parts of a sentence model, to and from their stored form."""

from collections.abc import Iterable

from qexec.circuits.stored_templates import restore_gates, store_gates
from qexec.formats.schema import require
from qexec.formats.text_models import (
    StoredAnsatz,
    StoredFragment,
    StoredReader,
    StoredType,
    StoredVocabulary,
)
from qexec.support.limits import check_limit
from qexec.text.ansatz import ANSATZ_CLASSES, CUSTOM, MAX_LAYERS, Ansatz
from qexec.text.fragment import Fragment, Slot
from qexec.text.reader import Reader
from qexec.text.rewriting import Rewriting
from qexec.text.types import Atom, Type
from qexec.text.vocabulary import Vocabulary


def store_type(type_: Iterable[Atom]) -> StoredType:
    """A type in its stored form."""
    return tuple((atom.name, atom.z) for atom in type_)


def restore_type(stored: StoredType) -> Type:
    """The type that was stored."""
    return tuple(Atom(name=name, z=z) for name, z in stored)


def store_reader(reader: Reader) -> StoredReader:
    """A reader in its stored form."""
    return StoredReader(
        name=reader.name,
        model=reader.model,
        lexicon=reader.lexicon,
        guesses=tuple((store_type(type_), cost) for type_, cost in reader.guesses),
        targets=store_type(reader.targets),
        rewrite=reader.rewriting.rules,
    )


def restore_reader(stored: StoredReader) -> Reader:
    """The reader that was stored."""
    return Reader(
        name=stored.name,
        model=stored.model,
        lexicon=stored.lexicon,
        guesses=tuple((restore_type(type_), cost) for type_, cost in stored.guesses),
        targets=restore_type(stored.targets),
        rewriting=Rewriting(stored.rewrite),
    )


def store_ansatz(ansatz: Ansatz) -> StoredAnsatz:
    """An ansatz in its stored form, with the circuits fetched so far."""
    fragments = {key: store_fragment(fragment) for key, fragment in ansatz.fragments.items()}
    return StoredAnsatz(
        name=ansatz.name,
        widths=ansatz.widths,
        layers=ansatz.layers,
        fragments=fragments,
        discard=ansatz.discard,
    )


def restore_ansatz(stored: StoredAnsatz) -> Ansatz:
    """The ansatz that was stored, once checked."""
    require(stored.name in (*ANSATZ_CLASSES, CUSTOM), f"there is no ansatz {stored.name!r}")
    check_limit(stored.layers, MAX_LAYERS, "layers")
    fragments = {key: restore_fragment(fragment) for key, fragment in stored.fragments.items()}
    return Ansatz(
        name=stored.name,
        widths=stored.widths,
        layers=stored.layers,
        fragments=fragments,
        discard=stored.discard,
    )


def store_fragment(fragment: Fragment) -> StoredFragment:
    return StoredFragment(
        n_inputs=fragment.n_inputs,
        n_qubits=fragment.n_qubits,
        gates=store_gates(fragment.gates),
        slots=tuple((slot.symbol, slot.scale) for slot in fragment.slots),
        outputs=fragment.outputs,
        selected=fragment.selected,
    )


def restore_fragment(stored: StoredFragment) -> Fragment:
    return Fragment(
        n_inputs=stored.n_inputs,
        n_qubits=stored.n_qubits,
        gates=restore_gates(stored.gates, n_bits=0),
        slots=tuple(Slot(symbol=symbol, scale=scale) for symbol, scale in stored.slots),
        outputs=stored.outputs,
        selected=stored.selected,
    )


def store_vocabulary(vocabulary: Vocabulary) -> StoredVocabulary:
    """A vocabulary in its stored form."""
    return StoredVocabulary(words=vocabulary.words, sizes=vocabulary.sizes)


def restore_vocabulary(stored: StoredVocabulary) -> Vocabulary:
    """The vocabulary that was stored."""
    # The stand-ins' weights are in the order of their kinds, and JSON's keys have no order.
    return Vocabulary(words=stored.words, sizes=dict(sorted(stored.sizes.items())))
