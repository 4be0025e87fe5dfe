"""Energies from real shots, quickly enough for optimisers that ask for one at a time.

It shares no code with qexec, so it also judges qexec's results. Angles are in radians.
"""

from functools import reduce

import numpy as np
from hamiltonians import Terms, factors
from numba import njit

_PAULIS = {"I": np.eye(2), "X": np.eye(2)[::-1], "Y": [[0, -1j], [1j, 0]], "Z": np.diag([1, -1])}
_TO_Z = {"X": np.array([[1, 1], [1, -1]]) / 2**0.5, "Y": np.array([[1, -1j], [1, 1j]]) / 2**0.5}


class SampledEnergy:
    """For `hamiltonians.ansatz`. It counts the shots that it draws."""

    def __init__(self, n: int, terms: Terms) -> None:
        self.n, self.terms, self.spent = n, terms, 0
        self._matrix = sum(w * self._product(factors(text)) for text, w in terms.items())
        self.ground = np.linalg.eigvalsh(self._matrix)[0]
        settings = _settings(terms)
        self.n_settings = len(settings)
        self._turns = np.array(
            [[_TO_Z.get(basis.get(q), np.eye(2)) for q in range(n)] for basis, _ in settings],
            complex,
        )
        self._values = np.array(
            [
                sum(
                    terms[t] * self._product(dict.fromkeys(factors(t), "Z")).diagonal() for t in own
                )
                for _, own in settings
            ]
        )
        spreads = np.array([np.linalg.norm([terms[text] for text in own]) for _, own in settings])
        self._shares = spreads / spreads.sum()

    def _product(self, paulis: dict[int, str]) -> np.ndarray:
        return reduce(np.kron, [_PAULIS[paulis.get(q, "I")] for q in range(self.n)])

    def restart(self, seed: int) -> None:
        self.spent = 0
        _seed(seed)

    def error(self, angles: np.ndarray) -> float:
        """How far the true energy lies above the ground state's."""
        state = _state(angles, self.n)
        return np.vdot(state, self._matrix @ state).real - self.ground

    def cost(self, shots: int):
        """Settings share the shots as in qexec. The constant term is left out."""
        counts = np.maximum(self._shares * shots, 1).astype(int)
        counts[counts.argmax()] += shots - counts.sum()
        shares = np.repeat(1 / counts, counts)

        def estimate(angles: np.ndarray) -> float:
            self.spent += shots
            return _shots(angles, self._turns, self._values, counts) @ shares

        return estimate

    def fidelity(self, shots: int, generator: np.random.Generator):
        """The share of all-zero shots after one circuit and the inverse of the other."""

        def estimate(first: np.ndarray, second: np.ndarray) -> float:
            self.spent += shots
            overlap = abs(np.vdot(_state(first, self.n), _state(second, self.n))) ** 2
            return generator.binomial(shots, min(overlap, 1)) / shots

        return estimate

    def slopes(self, angles: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """The means and variances of shift-rule slopes, each from one shot of every circuit."""
        self.spent += 2 * self.n_settings * int(samples.sum())
        return _slopes(angles, self._turns, self._values, samples)


def _settings(terms: Terms) -> list[tuple[dict[int, str], list[str]]]:
    """Products that agree on every qubit they share are read together."""
    settings = []
    for text in filter(None, terms):
        own = factors(text)
        fitting = [s for s in settings if all(s[0].get(q, p) == p for q, p in own.items())]
        if not fitting:
            settings.append(({}, []))
        basis, members = fitting[0] if fitting else settings[-1]
        basis.update(own)
        members.append(text)
    return settings


@njit
def _seed(seed):
    np.random.seed(seed)


@njit(fastmath=True)
def _turn(state, stride, a, b, c, d):
    for first in range(0, len(state), 2 * stride):
        for low in range(np.uint64(first), np.uint64(first + stride)):
            high = np.uint64(low) + np.uint64(stride)
            x, y = state[low], state[high]
            state[low], state[high] = a * x + b * y, c * x + d * y


@njit
def _state(angles, n):
    state = np.zeros(1 << n, np.complex128)
    state[0] = 1
    for at in range(len(angles) // 2):
        if at and at % n == 0:
            before = state.copy()
            for index in range(1 << n):  # The whole chain of CX.
                state[index] = before[index ^ index >> 1]
        cos, sin = np.cos(angles[2 * at] / 2), np.sin(angles[2 * at] / 2)
        phase = np.exp(1j * angles[2 * at + 1])
        _turn(state, 1 << n - 1 - at % n, cos, -sin, phase * sin, phase * cos)
    return state


@njit
def _shots(angles, turns, values, counts):
    """What each shot gave for the terms of its setting, with the settings end to end."""
    n = turns.shape[1]
    prepared, found, done = _state(angles, n), np.empty(counts.sum()), 0
    for setting, count in enumerate(counts):
        state = prepared.copy()
        for q, u in enumerate(turns[setting]):
            if u[0, 1] != 0:
                _turn(state, 1 << n - 1 - q, u[0, 0], u[0, 1], u[1, 0], u[1, 1])
        totals = np.cumsum(state.real**2 + state.imag**2)
        for shot in range(done, done + count):
            drawn = np.random.random() * totals[-1]
            found[shot] = values[setting, np.searchsorted(totals, drawn)]
        done += count
    return found


@njit
def _slopes(angles, turns, values, samples):
    found = np.empty((2, len(angles)))
    for at, count in enumerate(samples):
        each, counts = np.zeros(count), np.full(len(turns), count)
        for sign in (1, -1):
            moved = angles.copy()
            moved[at] += sign * np.pi / 2
            for shot, value in enumerate(_shots(moved, turns, values, counts)):
                each[shot % count] += sign * value / 2
        found[0, at], found[1, at] = each.mean(), each.var() * count / (count - 1)
    return found
