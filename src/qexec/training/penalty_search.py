"""Choosing the dense model's penalty by cross-validation on the training rows.

Every fold and every strength trains at once, on the native engine. So the choice costs no shots,
and is the same whichever backend then trains the model.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qexec.measurements.request import Batch
from qexec.measurements.tally import Tally
from qexec.models.dense import DenseModel, drawn_in
from qexec.objectives.objective import Objective
from qexec.simulation.native import Simulation, simulate
from qexec.support.arrays import Array, Floats, Ints
from qexec.support.products import product
from qexec.support.randomness import Key
from qexec.training.problem import Split
from qexec.training.updates import adam
from qexec.training.whitening import whitened

_STRENGTHS = 1e-4 * 4.0 ** np.arange(9)
"""For a cost whose slopes in the outcomes span 1, as those of the Hamming cost do."""
_FOLDS, _STEPS, _ROWS_PER_STEP, _MOST_ROWS = 4, 200, 128, 4096
_MOST_QUBITS, _MOST_LAYERS = 3, 24
_RATE, _DECAY_STEPS, _MOMENTUM, _AVERAGING = 0.3, 100, 0.9, 5


def chosen_penalty(
    model: DenseModel,
    train: Split,
    objective: Objective,
    losses: Callable[[Tally, Array], Array],
    seed: int,
) -> float:
    """The strength at which training on `objective` leaves the least `losses` on held-out rows."""
    generator = Key(seed, "penalty").generator()
    # A smaller circuit stands in for one that would be slow to simulate, or impossible.
    qubits = max(min(model.qubits, _MOST_QUBITS), model.n_readout)
    model = replace(model, qubits=qubits, layers=min(model.layers, _MOST_LAYERS))
    train = _lined_up(train, generator)
    if len(train.targets) < _FOLDS:
        return 0.0
    even = np.full((len(train.targets), model.n_outcomes), 1 / model.n_outcomes)
    steepness = train.mean(np.ptp(objective.in_shares(even, train.targets), axis=1)) * len(even)
    strengths = _STRENGTHS * (steepness if 0 < steepness < np.inf else 1)
    with np.errstate(all="ignore"):
        search = _Search(model, train, objective, strengths)
        found = search.held_out(search.trained(generator), losses)
    best = np.exp(_plausible(found, train) @ np.log(strengths))
    return float(f"{best * (1 - 1 / _FOLDS):.2g}")  # The run has more rows than a fold had.


def _lined_up(train: Split, generator: np.random.Generator) -> Split:
    """A bounded sample with weights, by target, so that every fourth row makes a fair fold."""
    weights = np.ones(len(train.targets)) if train.weights is None else train.weights
    rows = generator.permutation(len(weights))
    rows = rows[np.argsort(train.targets[rows], kind="stable")]
    if len(rows) <= _MOST_ROWS:
        return train._replace(weights=weights).take(rows)
    drawn, counts = np.unique(_draw(weights[rows], _MOST_ROWS, generator), return_counts=True)
    return train.take(rows[drawn])._replace(weights=counts.astype(float))


def _draw(weights: Floats, size: int, generator: np.random.Generator) -> Ints:
    """Positions in proportion to their weights, each from its own stretch of the line."""
    places = (np.arange(size) + generator.random(size)) / size
    return np.searchsorted(np.cumsum(weights / weights.sum())[:-1], places)


def _plausible(losses: Floats, train: Split) -> Floats:
    """From (strengths, rows) losses, how likely each strength is to be the best.

    The lowest mean alone would often be luck, so those within its noise have a say too.
    """
    losses = np.nan_to_num(losses, nan=1e30, posinf=1e30)
    means = np.array([train.mean(each) for each in losses])
    gaps, weights = losses - losses[means.argmin()], np.asarray(train.weights)
    noise = np.sqrt((gaps**2 * weights**2).sum(1)) / weights.sum()
    odds = np.exp(-(((means - means.min()) / (noise + 1e-12)) ** 2) / 2)
    return np.asarray(odds / odds.sum())


class _Search:
    """Its weights are (folds, strengths, angles, 1 + features)."""

    def __init__(
        self, model: DenseModel, train: Split, objective: Objective, strengths: Floats
    ) -> None:
        self.model, self.train, self.objective = model, train, objective
        self.strengths = strengths.astype(np.float32)[:, None, None]
        self.folds = np.arange(len(train.targets)) % _FOLDS
        features = np.insert(train.encoded.rows.data["features"], 0, 1, axis=1)
        self.inputs = (features * model.units).astype(np.float32)

    def trained(self, generator: np.random.Generator) -> Floats:
        n_angles, weights = self.model.template.n_slots, np.asarray(self.train.weights)
        starts = np.array([self.model.initial_weights(generator) for _ in range(_FOLDS)], "float32")
        tables = starts.reshape(_FOLDS, 1, n_angles, -1).repeat(len(self.strengths), 1)
        rule = adam(_RATE / max(n_angles, 8) ** 0.5, _DECAY_STEPS, _MOMENTUM)
        rule = whitened(rule, self.model, self.train)
        state, average = rule.init(tables), tables.copy()
        own = [np.flatnonzero(self.folds != fold) for fold in range(_FOLDS)]
        size = min(_ROWS_PER_STEP, len(weights))
        for step in range(_STEPS):
            rows = np.array([each[_draw(weights[each], size, generator)] for each in own])
            gradient = self._gradient(tables, rows)
            gradient += self.strengths * self.model.unit_penalty_slopes(tables)
            changes, state = rule.update(gradient, state, tables)
            tables += np.nan_to_num(changes)
            average += (tables - average) * (_AVERAGING / (step + _AVERAGING))
        return average

    def held_out(self, tables: Floats, losses: Callable[[Tally, Array], Array]) -> Floats:
        """(strengths, rows): each row's loss under the models that did not see it."""
        found = np.empty((len(self.strengths), len(self.folds)))
        for fold in range(_FOLDS):
            unseen = self.folds == fold
            angles = self._angles(tables[fold, None], self.inputs[None])
            seen = angles[..., ~unseen]
            ranges = (each(seen, -1, keepdims=True) for each in (np.min, np.mean, np.max))
            held = drawn_in(angles[..., unseen], *ranges)
            tally = Tally(simulate(self._batch(held), False).joint.astype(float))
            targets = np.tile(self.train.targets[unseen], len(found))
            found[:, unseen] = np.reshape(losses(tally, targets), (len(found), -1))
        return found

    def _gradient(self, tables: Floats, rows: Ints) -> Floats:
        inputs, (folds, n_strengths, n_angles, _) = self.inputs[rows], tables.shape
        batch = self._batch(self._angles(tables, inputs))
        targets = self.train.targets[rows].repeat(n_strengths, 0).ravel()
        simulation = Simulation(batch, False, True)
        if self.objective.linear:
            shares: Floats = np.broadcast_to(0.0, (len(targets), self.model.n_outcomes))
        else:
            shares = (simulation.pause() if simulation.can_pause else simulate(batch, False)).joint
        slopes = simulation.run(self.objective.in_shares(shares, targets) * folds * n_strengths)
        by_angle = slopes.slopes.T.reshape(n_angles, folds, n_strengths, -1).transpose(1, 2, 0, 3)
        flat = by_angle.astype(np.float32, order="C").reshape(folds, n_strengths * n_angles, -1)
        return product(flat, inputs).reshape(tables.shape)

    def _angles(self, tables: Floats, inputs: Floats) -> Floats:
        """(folds, strengths, angles, rows), from (folds, rows, 1 + features) inputs."""
        flat = tables.reshape(len(tables), -1, tables.shape[-1])
        return product(flat, inputs.mT).reshape(*tables.shape[:3], -1)

    def _batch(self, angles: Floats) -> Batch:
        flat = angles.transpose(2, 0, 1, 3).astype(float, order="C").reshape(angles.shape[2], -1)
        return Batch((self.model.template,), np.zeros(flat.shape[1], np.int32), flat.T)
