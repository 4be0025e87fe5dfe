"""Overlaps of a circuit's states on any backend, with each distinct pair found once."""

from typing import Any, NamedTuple, Self

import numpy as np

from qexec.backends.contract import answer_of
from qexec.backends.open_backend import OpenBackend
from qexec.backends.qujax import QujaxBackend
from qexec.backends.simulator import simulator_of
from qexec.budget.usage import Usage
from qexec.circuits.mirroring import Mirrored, mirrored, mirrored_narrowly, state_of
from qexec.circuits.template import Template
from qexec.measurements.request import Batch, Request, Workload
from qexec.simulation.planning import plan_of
from qexec.support.arrays import Floats, Ints, row_blocks
from qexec.support.limits import check_memory
from qexec.support.randomness import Key

_AMPLITUDES_AT_ONCE, _CELLS_AT_ONCE = 1 << 25, 1 << 20
_FEW_QUBITS = 12
# A matrix product passes over this many amplitudes while a gate passes over one.
_SPEED_OF_PRODUCTS = 4


class Pairs(NamedTuple):
    """The distinct rows of two tables: the left's own, those of both, and then the right's own.

    So the cells to find are those above a diagonal of the matrix of distinct left and right rows.
    """

    angles: Floats
    n_left: int
    first_right: int
    left: Ints
    """Each left row's place in that matrix."""
    right: Ints

    @classmethod
    def of(cls, left: Floats, right: Floats) -> Self:
        table = np.ascontiguousarray(np.vstack([left, right]) + 0.0)  # As bytes, -0.0 is not 0.0.
        as_bytes = table.view(f"V{table[0].nbytes}")[:, 0]
        _, first, kinds = np.unique(as_bytes, return_index=True, return_inverse=True)
        on_left, on_right = first < len(left), np.bincount(kinds[len(left) :], None, len(first)) > 0
        order = np.lexsort((first, on_right, ~on_left))
        places, own = np.argsort(order)[kinds], int((~on_right).sum())
        left_places, right_places = np.split(places, [len(left)])
        return cls(table[first[order]], int(on_left.sum()), own, left_places, right_places - own)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_left, len(self.angles) - self.first_right

    @property
    def number(self) -> int:
        shared = self.n_left - self.first_right
        return self.shape[0] * self.shape[1] - shared * (shared + 1) // 2

    def wanted(self, rows: slice) -> Any:
        """Which cells of these rows of the matrix are to be found."""
        columns = np.arange(self.first_right, len(self.angles))
        return np.arange(rows.start, rows.stop)[:, None] < columns

    def completed(self, matrix: Floats) -> Floats:
        """Every left row against every right row, from the cells that were wanted."""
        shared = matrix[self.first_right :, : self.n_left - self.first_right]
        np.copyto(shared, shared.T, where=np.tri(len(shared), dtype=bool))
        np.fill_diagonal(shared, 1)
        if matrix.shape == (len(self.left), len(self.right)) and all(
            (np.diff(places) > 0).all() for places in (self.left, self.right)
        ):
            return matrix
        return np.asarray(matrix[np.ix_(self.left, self.right)])


class Overlaps:
    """Of one unitary circuit. Making it refuses a circuit that the backend cannot run."""

    def __init__(self, backend: OpenBackend, template: Template, pairs: Pairs, shots: int) -> None:
        self._backend, self._template, self._pairs, self._shots = backend, template, pairs, shots
        self._state = state_of(template)
        self._by_states = self._states_are_cheaper()
        backend.check([self._state if self._by_states else self._pair.template])

    @property
    def _pair(self) -> Mirrored:
        core = simulator_of(self._backend.backend)
        return (mirrored_narrowly if type(core) is QujaxBackend else mirrored)(self._template)

    @property
    def workload(self) -> Workload:
        """Shots are charged by the pair, however they are simulated."""
        if self._by_states and self._backend.exact:
            return Workload([self._state], np.array([len(self._pairs.angles)]), 0)
        pair = self._pair.template
        return Workload([pair], np.array([self._pairs.number]), self._shots)

    def matrix(self, key: Key) -> Floats:
        """(left rows, right rows)."""
        pairs, backend, matrix = self._pairs, self._backend, np.zeros(self._pairs.shape)
        if pairs.number and not self._by_states:
            self._run_pairs(matrix, key)
        elif pairs.number and backend.exact:
            self._multiply_states(matrix, key)
        elif pairs.number:
            with backend.account.paying(Usage(), lambda: backend.forecast(self.workload)):
                self._multiply_states(matrix, key)
                self._draw_shots(matrix, key.generator())
        return pairs.completed(matrix)

    def _states_are_cheaper(self) -> bool:
        """A wide and shallow pair circuit never holds all its qubits at once."""
        qubits, core = len(self._state.readout), simulator_of(self._backend.backend)
        if core is None or qubits > core.most_qubits_of_a_state:
            return False
        if qubits <= _FEW_QUBITS or not (isinstance(core, QujaxBackend) and core.native):
            return True
        states, number = len(self._pairs.angles), self._pairs.number
        states *= 1 + (states << qubits) // (2 * _AMPLITUDES_AT_ONCE)
        passes = states * len(self._state.gates) + number // _SPEED_OF_PRODUCTS
        return passes << qubits <= number * plan_of(self._pair.template).cost

    def _multiply_states(self, matrix: Floats, key: Key) -> None:
        """Two blocks of states are held at a time, so many wide ones are simulated again."""
        angles, n_left, first_right = self._pairs[:3]
        size = max(_AMPLITUDES_AT_ONCE >> len(self._state.readout), 1)
        blocks = row_blocks(len(angles), size)
        for at, above in enumerate(block for block in blocks if block.start < n_left):
            held = self._states(angles[above], key)
            for beside in (block for block in blocks[at:] if block.stop > first_right):
                start = max(beside.start, first_right)
                if beside is above:
                    bras = held[start - above.start :].conj().T
                else:
                    bras = self._states(angles[start : beside.stop], key).conj().T
                cells = matrix[above, start - first_right : beside.stop - first_right]
                for rows in row_blocks(len(cells), _CELLS_AT_ONCE // bras.shape[1] + 1):
                    below = max(above.start + rows.start - start, 0)
                    products = held[rows] @ bras[:, below:]
                    cells[rows, below:] = np.minimum(products.real**2 + products.imag**2, 1)

    def _states(self, angles: Floats, key: Key) -> Any:
        batch = Batch((self._state,), np.zeros(len(angles), np.int32), angles)
        parts = answer_of(self._backend.backend, Request(batch, 0, key)).counts
        # Rounding changes a state's length more than its direction.
        real, imaginary = np.split(parts / np.linalg.norm(parts, axis=1)[:, None], 2, axis=1)
        return real + 1j * imaginary

    def _draw_shots(self, matrix: Floats, generator: np.random.Generator) -> None:
        """The shots of a pair circuit that read all zeros are binomial."""
        for rows in row_blocks(len(matrix), _CELLS_AT_ONCE // matrix.shape[1] + 1):
            cells, wanted = matrix[rows], self._pairs.wanted(rows)
            cells[wanted] = generator.binomial(self._shots, cells[wanted]) / self._shots

    def _run_pairs(self, matrix: Floats, key: Key) -> None:
        """Shots go in one request, which is admitted or refused as a whole."""
        pair, pairs, size = self._pair, self._pairs, len(matrix)
        if self._backend.exact:
            size = _CELLS_AT_ONCE // (matrix.shape[1] * pair.template.n_slots) + 1
        else:
            what = f"A request of {pairs.number:,} pair circuits"
            check_memory(32 * pairs.number * pair.template.n_slots, what, "Use fewer rows.")
        for rows in row_blocks(len(matrix), size):
            left, right = np.nonzero(pairs.wanted(rows))
            if len(left):
                angles = pair.angles(
                    pairs.angles[rows][left], pairs.angles[pairs.first_right :][right]
                )
                batch = Batch((pair.template,), np.zeros(len(left), np.int32), angles)
                tally = self._backend.measure(Request(batch, self._shots, key))
                matrix[rows][left, right] = tally.survival
