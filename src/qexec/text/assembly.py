"""Joining the circuits of words into the circuit of a sentence.

A cup costs two post-selected qubits. It costs one if the word at one end is transposed, so that it
acts on the other's qubit. Transposing every second word of a tree removes all of its cups.
"""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from qexec.circuits.reuse import reusing_qubits
from qexec.circuits.template import Gate, Template
from qexec.errors import InputError
from qexec.text.ansatz import Ansatz
from qexec.text.diagram import Node, Shape, upright, wiring
from qexec.text.fragment import Fragment, transposed
from qexec.text.symbol_names import kind_of, split_angle_name
from qexec.text.vocabulary import Part, WeightLayout

# Thousands of shapes share a few gates.
_gate = lru_cache(maxsize=1 << 14)(Gate)


class SentenceCircuit(NamedTuple):
    template: Template
    layout: WeightLayout
    scales: tuple[float, ...]
    """What multiplies the weight in each slot."""


def least_width(shape: Shape, ansatz: Ansatz, keep_cups: bool) -> int:
    """The qubits that a shape needs at best, which is known without asking lambeq."""
    made = sum(max(ansatz.width(box.cod) - ansatz.width(box.dom), 0) for box in shape)
    saved = sum(ansatz.width(box.dom[:1]) for box in shape if box.role == "cup")
    return made if keep_cups else made - saved


def assemble(shape: Shape, ansatz: Ansatz, keep_cups: bool) -> SentenceCircuit:
    """The circuit of a shape. Unless `keep_cups`, words are transposed to save qubits."""
    nodes, outputs, _ = wiring(shape)
    partner = {a: b for n in nodes if n.box.role == "cup" for a, b in (n.inputs, n.inputs[::-1])}
    effects = [] if keep_cups else _effects(nodes, partner, ansatz)
    bent = {wire for node in effects for wire in node.outputs}
    assembly = _Assembly(ansatz)
    for node in _states_late(nodes) if ansatz.discard else nodes:
        if bent.isdisjoint(node.inputs + node.outputs):
            assembly.add(node)
    for node in effects:
        # The qubits of one wire meet those of the other in mirror order.
        inputs = [q for wire in node.outputs for q in reversed(assembly.qubits[partner[wire]])]
        assembly.place(node, transposed(ansatz.fragment(node.box)), inputs)
    return assembly.finish(outputs)


def whole_circuit(
    fragment: Fragment, names: Sequence[str]
) -> tuple[SentenceCircuit, tuple[str, ...]]:
    """A circuit that the user made with lambeq, and its words, which its symbols name."""
    if fragment.n_inputs:
        raise InputError("The circuit has input wires. Start each of them with a Ket.")
    symbols = [split_angle_name(name) for name in names]
    sizes = {(word, kind): index + 1 for word, kind, index in sorted(symbols)}
    position = {key: at for at, key in enumerate(dict.fromkeys(s[:2] for s in symbols))}
    parts = tuple(Part(at, key[1], sizes[key]) for key, at in position.items())
    slots = tuple((position[symbols[s][:2]], symbols[s][2]) for s, _ in fragment.slots)
    template = _template(fragment.n_qubits, fragment.gates, fragment.outputs, fragment.selected)
    scales = tuple(slot.scale for slot in fragment.slots)
    words = tuple(word for word, _ in position)
    return SentenceCircuit(template, WeightLayout(parts, slots), scales), words


def _template(
    n_qubits: int, gates: Sequence[Gate], readout: Sequence[int], selected: Sequence[int]
) -> Template:
    postselect = tuple((qubit, 0) for qubit in sorted(selected))
    return Template(n_qubits, tuple(gates), tuple(readout), postselect)


def _states_late(nodes: Sequence[Node]) -> list[Node]:
    """Each state just before the box that takes it, so that it can reuse a discarded qubit."""
    taker = {wire: at for at, node in enumerate(nodes) for wire in node.inputs}
    times = [
        at if node.inputs else min((taker.get(w, at + 1) for w in node.outputs), default=at) - 0.5
        for at, node in enumerate(nodes)
    ]
    return [nodes[at] for at in sorted(range(len(nodes)), key=times.__getitem__)]


def _effects(nodes: Sequence[Node], partner: dict[int, int], ansatz: Ansatz) -> list[Node]:
    """The words to transpose: no two neighbours, going outwards from what must stay as it is."""
    owner = {wire: at for at, node in enumerate(nodes) for wire in node.outputs}
    neighbours = [[owner[partner[w]] for w in node.outputs if w in partner] for node in nodes]
    free = [
        node.box.role == "word"
        and not node.inputs
        and 0 < len(neighbours[at]) == len(node.outputs)
        and at not in neighbours[at]
        and ansatz.fragment(node.box).transposable
        for at, node in enumerate(nodes)
    ]
    chosen: dict[int, bool] = {}
    for start in sorted(range(len(nodes)), key=free.__getitem__):
        waiting = deque([start])
        while waiting:
            if (at := waiting.popleft()) not in chosen:
                chosen[at] = free[at] and not any(chosen.get(other) for other in neighbours[at])
                waiting += neighbours[at]
    return [node for at, node in enumerate(nodes) if chosen[at]]


class _Assembly:
    def __init__(self, ansatz: Ansatz) -> None:
        self._ansatz = ansatz
        self.qubits: dict[int, list[int]] = {}
        self._n_qubits = 0
        self._gates: list[Gate] = []
        self._selected: list[int] = []
        self._parts: list[Part] = []
        self._slots: list[tuple[int, int]] = []
        self._scales: list[float] = []

    def add(self, node: Node) -> None:
        box, inputs = node.box, [self.qubits[wire] for wire in node.inputs]
        if box.role == "word":
            outputs = self.place(node, self._ansatz.fragment(box), [q for w in inputs for q in w])
            for wire, atom in zip(node.outputs, box.cod, strict=True):
                width = self._ansatz.width((atom,))
                self.qubits[wire], outputs = outputs[:width], outputs[width:]
            return
        # Cups and caps are spiders too, whose two wires meet in mirror order.
        if box.role == "cup":
            inputs[1] = inputs[1][::-1]
        width = self._ansatz.width((box.dom + box.cod)[:1])
        legs = [self._spider([wire[at] for wire in inputs], len(box.cod)) for at in range(width)]
        for at, wire in enumerate(node.outputs):
            self.qubits[wire] = [leg[at] for leg in legs][:: -1 if box.role == "cap" and at else 1]

    def place(self, node: Node, fragment: Fragment, inputs: list[int]) -> list[int]:
        """Apply a word's circuit, and give its output qubits."""
        qubits = inputs + self._fresh(fragment.n_qubits - fragment.n_inputs)
        self._gates += [
            _gate(gate.name, tuple([qubits[qubit] for qubit in gate.qubits]), gate.angles)
            for gate in fragment.gates
        ]
        self._selected += [qubits[qubit] for qubit in fragment.selected]
        self._slots += [(len(self._parts), slot.symbol) for slot in fragment.slots]
        self._scales += [slot.scale for slot in fragment.slots]
        box = upright(node).box
        self._parts.append(Part(node.word, kind_of(box.dom, box.cod), fragment.n_weights))
        return [qubits[qubit] for qubit in fragment.outputs]

    def _spider(self, inputs: list[int], n_outputs: int) -> list[int]:
        """Keep the shots in which the inputs agree, and copy their value to the outputs."""
        first, *others = inputs or self._fresh(1)
        copies = self._fresh(max(n_outputs - 1, 0))
        self._gates += [] if inputs else [Gate("H", (first,))]
        self._gates += [Gate("CX", (first, qubit)) for qubit in others + copies]
        self._selected += others
        if n_outputs:
            return [first, *copies]
        self._gates.append(Gate("H", (first,)))
        self._selected.append(first)
        return []

    def _fresh(self, number: int) -> list[int]:
        self._n_qubits += number
        return list(range(self._n_qubits - number, self._n_qubits))

    def finish(self, outputs: Sequence[int]) -> SentenceCircuit:
        readout = [qubit for wire in outputs for qubit in self.qubits[wire]]
        template = _template(self._n_qubits, self._gates, readout, self._selected)
        if self._ansatz.discard:
            template = reusing_qubits(template.gates, readout, template.postselect)
        layout = WeightLayout(tuple(self._parts), tuple(self._slots))
        return SentenceCircuit(template, layout, tuple(self._scales))
