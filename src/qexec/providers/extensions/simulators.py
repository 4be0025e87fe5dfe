"""The extensions that simulate in this process."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from pytket.backends.resulthandle import ResultHandle
from pytket.circuit import Bit, Circuit
from pytket.passes import AutoRebase
from pytket.predicates import NoMidMeasurePredicate, Predicate

from qexec.errors import InputError
from qexec.providers.device import Bits
from qexec.providers.extensions.extension import Extension
from qexec.support.arrays import row_blocks
from qexec.support.limits import check_memory

# Above this, the rows of one Aer call can replay each other's shots, so each gets its own call.
_SHOTS_PER_SEED = 2048


class Simulator(Extension):
    """Local, unless it is subclassed."""

    state_copies = 1
    """1 for a state vector, 2 for a density matrix, and 0 if it need hold neither."""

    def __init__(self, backend: Any, subclassed: bool) -> None:
        super().__init__(backend, subclassed)
        self.local = not subclassed
        self.ideal = self.local and not self.noisy
        if self.local:
            self.rows_per_job = 1000

    def check_width(self, n_qubits: int) -> None:
        if self.local:
            needed = 32 << (self.state_copies * n_qubits)
            check_memory(needed, f"Simulating {n_qubits} qubits", "Use fewer qubits, or a device.")

    def compile(self, circuit: Circuit) -> Circuit:
        """Only as far as needed."""
        if not (self.local or self.noisy):
            return super().compile(circuit)
        if self.noisy:
            AutoRebase(self.backend.backend_info.gate_set, allow_swaps=False).apply(circuit)
        if not self.backend.valid_circuit(circuit):
            circuit = self.backend.get_compiled_circuit(circuit, optimisation_level=0)
        return circuit

    def start(
        self, circuits: list[Circuit], shots: int, seeds: np.random.Generator
    ) -> list[ResultHandle]:
        if not self.local:
            return super().start(circuits, shots, seeds)
        handles = []
        for block in row_blocks(len(circuits), len(circuits) if shots <= _SHOTS_PER_SEED else 1):
            handles += self._seeded(circuits[block], shots, int(seeds.integers(1, 1 << 31)))
        return handles

    def _seeded(self, circuits: list[Circuit], shots: int, seed: int) -> list[ResultHandle]:
        return list(self.backend.process_circuits(circuits, shots, seed=seed))

    def read(self, handles: list[ResultHandle], wanted: Sequence[list[Bit]]) -> list[Bits]:
        rows = super().read(handles, wanted)
        for handle in handles if self.local else ():
            self._forget(handle)
        return rows

    def _forget(self, handle: ResultHandle) -> None:
        self.backend.pop_result(handle)


class Qulacs(Simulator):
    def __init__(self, backend: Any, subclassed: bool) -> None:
        self.state_copies = 1 + backend.supports_density_matrix
        super().__init__(backend, subclassed)


class Cirq(Simulator):
    def __init__(self, backend: Any, subclassed: bool) -> None:
        self.noisy = backend._simulator.noise is not sys.modules["cirq"].NO_NOISE
        clifford = getattr(backend, "_clifford_only", False)
        self.state_copies = 0 if clifford else 1 + backend.supports_density_matrix
        super().__init__(backend, subclassed)

    def predicates(self) -> list[Predicate]:
        """It would run such a measurement, and then fail to name its bit."""
        return [*super().predicates(), NoMidMeasurePredicate()]

    def compile(self, circuit: Circuit) -> Circuit:
        """Without the global phase, most values of which the conversion to Cirq complains of."""
        circuit = super().compile(circuit)
        return circuit.add_phase(-circuit.phase)

    def _seeded(self, circuits: list[Circuit], shots: int, seed: int) -> list[ResultHandle]:
        """It takes a seed only when it is built."""
        self.backend._simulator._prng = np.random.RandomState(seed)
        return super()._seeded(circuits, shots, seed)


class Quantinuum(Simulator):
    def __init__(self, backend: Any, subclassed: bool) -> None:
        super().__init__(backend, subclassed)
        if not (subclassed or backend.is_local_emulator):
            raise InputError(
                "pytket-quantinuum runs only its local emulators, and no longer reaches hardware. "
                "Choose a device_name that ends in LE, without machine_debug."
            )

    def _forget(self, handle: ResultHandle) -> None:
        super()._forget(handle)
        self.backend._local_emulator_handles.pop(handle, None)
