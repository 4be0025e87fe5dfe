"""Shots that Aer draws itself, as bit strings, by a method that suits the circuit's width."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from qiskit_aer import AerSimulator

from qexec.backends.bonds import Chain, links_of, narrowest_chain
from qexec.circuits.template import Template
from qexec.errors import ExecutionError
from qexec.measurements.samples import Samples
from qexec.support.arrays import Floats, Ints, row_blocks
from qexec.support.limits import check_memory

FEW_QUBITS, FEW_QUBITS_SHOT_BY_SHOT = 24, 16
"""Up to here a state vector is quick enough, and no other method is looked for."""
# A bond may have 2 to this power of states.
_MOST_BITS, _MOST_BITS_SHOT_BY_SHOT = 8, 5
# A gate on a bond of b bits takes as long as one on a state vector of 3 b + 6 qubits.
_LEAST_GAIN = 6
# Run shot by shot, Aer seeds row i's shot j with seed + 2113 i + j. More would replay a neighbour.
_MOST_SHOTS_PER_SEED = 2048
_MOST_DENSITY_SIDE = 1 << 10
_PAULI_NOISE = {"id", "x", "y", "z", "pauli", "reset"}
_CLIFFORD = _PAULI_NOISE | {"h", "s", "sdg", "sx", "sxdg", "cx", "cy", "cz", "ecr", "swap"}
_CLIFFORD |= {"measure", "barrier", "delay"}


class AerCircuit:
    """A Qiskit circuit whose `metadata["outcome_bits"]` says where the wires are read."""

    def __init__(self, circuit: Any, template: Template) -> None:
        self._circuit, self._template = circuit, template
        # Aer's own pruning of idle qubits breaks conditions that no plain measurement follows.
        self._prunes = not circuit.has_control_flow_op()
        busy = {qubit for step in circuit.data if step.name != "barrier" for qubit in step.qubits}
        self._size = len(busy) if self._prunes else circuit.num_qubits
        self._chains: dict[tuple[bool, ...], Chain | None] = {}

    def method(self, noise: Any = None) -> str:
        """Aer's name for it. Raises `InputError` if every method is out of reach."""
        return str(self._prepared(noise)[1].get("method", "automatic"))

    def samples(
        self,
        rows: Ints,
        radians: Floats,
        shots: int,
        generator: np.random.Generator,
        noise: Any = None,
    ) -> Samples:
        circuit, options = self._prepared(noise)
        # A density matrix takes resets in one pass, where a state vector takes one for each shot.
        only_resets = self._template.dynamic_features == ("Reset",)
        if only_resets and 1 << self._size <= min(shots, _MOST_DENSITY_SIDE):
            options = options | {"method": "density_matrix"}
        alone = len(rows) == 1 and self._size > FEW_QUBITS_SHOT_BY_SHOT
        seen: list[Any] = []
        for part in row_blocks(shots, shots if alone else _MOST_SHOTS_PER_SEED):
            seed, size = int(generator.integers(1 << 62)), part.stop - part.start
            results = run_rows(circuit, radians, shots=size, seed_simulator=seed, **options)
            seen += [(at, *n) for at, row in enumerate(results) for n in row.data.counts.items()]
        owners, words, counts = zip(*seen, strict=True)
        n_bytes = circuit.num_clbits // 8 + 1
        packed = b"".join(int(word, 16).to_bytes(n_bytes, "little") for word in words)
        table = np.frombuffer(packed, np.uint8).reshape(-1, n_bytes)
        bits = np.unpackbits(table, 1, bitorder="little")[:, circuit.metadata["outcome_bits"]]
        return Samples(self._template, rows, np.array(owners), bits.view(bool), np.array(counts))

    def _prepared(self, noise: Any) -> tuple[Any, dict[str, Any]]:
        circuit, size = self._circuit, self._size
        options = {"noise_model": noise, "enable_truncation": self._prunes}
        by_shot = noise is not None or bool(self._template.dynamic_features)
        if size <= (FEW_QUBITS_SHOT_BY_SHOT if by_shot else FEW_QUBITS):
            return circuit, options
        errors = set(_noise_steps(noise))
        if _is_clifford(circuit) and all(name in _CLIFFORD for name, _ in errors):
            return circuit, options | {"method": "stabilizer"}
        entangling = any(width > 1 and name != "pauli" for name, width in errors)
        most = _MOST_BITS_SHOT_BY_SHOT if by_shot else _MOST_BITS
        # A model's passes know the qubits by their numbers.
        kind = noise is not None, entangling, not (noise and noise._custom_noise_passes)
        if kind not in self._chains:
            links = links_of(circuit, *kind[:2])
            self._chains[kind] = narrowest_chain(circuit, links, most, kind[2])
        if (chain := self._chains[kind]) and 3 * chain.bits + _LEAST_GAIN <= size:
            return _on_chain(circuit, noise, chain)
        what = f"Simulating {size} {'qubits' if noise is None else 'noisy qubits'}"
        remedy = (
            f"Wider circuits must be Clifford, with at most Pauli noise, or have few two-qubit "
            f"gates across any cut: about {most}. Use fewer qubits or layers, or a real device."
        )
        check_memory(32 << size, what, remedy)
        return circuit, options


def run_rows(circuit: Any, radians: Floats, **options: Any) -> list[Any]:
    """Aer's result for each row of values of the circuit's parameters."""
    if not circuit.num_parameters:
        job = AerSimulator().run([circuit] * len(radians), **options)
    else:
        binds = dict(zip(circuit.parameters, radians.T.tolist(), strict=True))
        job = AerSimulator().run(circuit, parameter_binds=[binds], **options)
    result = job.result()
    if not result.success:
        raise ExecutionError(f"Aer failed: {result.status}")
    return list(result.results)


def _is_clifford(circuit: Any) -> bool:
    def is_so(step: Any) -> bool:
        if step.is_control_flow():
            return all(map(_is_clifford, step.operation.blocks))
        if step.name == "rz" and not step.is_parameterized():
            return abs(math.remainder(step.params[0], math.pi / 2)) < 1e-12
        return step.name in _CLIFFORD

    return all(map(is_so, circuit.data))


def _noise_steps(noise: Any) -> Iterator[tuple[str, int]]:
    """The name and the width of each instruction in a model's errors."""
    if noise is None:
        return
    local = (error for by in noise._local_quantum_errors.values() for error in by.values())
    for error in (*noise._default_quantum_errors.values(), *local):
        for case in getattr(error, "circuits", ()):  # Pauli errors of their own class have none.
            yield from ((step.name, len(step.qubits)) for step in case.data)
    if noise._custom_noise_passes:
        yield "kraus", 1


def _on_chain(circuit: Any, noise: Any, chain: Chain) -> tuple[Any, dict[str, Any]]:
    """Aer's defaults set no limit on a bond, and drop only weights below rounding error."""
    place = dict(enumerate(chain.places))

    def moved(errors: dict[tuple[int, ...], Any]) -> dict[tuple[int, ...], Any]:
        return {tuple(place.get(q, q) for q in qubits): each for qubits, each in errors.items()}

    if noise is not None:
        noise = copy.copy(noise)
        noise._local_readout_errors = moved(noise._local_readout_errors)
        noise._local_quantum_errors = {
            n: moved(by) for n, by in noise._local_quantum_errors.items()
        }
    options = {"method": "matrix_product_state", "enable_truncation": False, "fusion_enable": False}
    return circuit.copy_empty_like().compose(circuit, chain.places), options | {
        "noise_model": noise
    }
