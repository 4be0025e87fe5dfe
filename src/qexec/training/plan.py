"""The settings of a run, once nothing is left open."""

from dataclasses import dataclass
from typing import NamedTuple

from qexec.gradients.probing import Probing


@dataclass(frozen=True)
class Plan:
    optimizer: str
    """With an optax optimiser, the one whose gradients it gets."""
    steps: int
    batch_size: int
    learning_rate: float
    perturbation: float = 0.0
    directions: int = 1
    """SPSA directions for each row of a step."""
    shots: int = 0
    eval_shots: int = 0
    validation_interval: int = 1
    patience: int | None = None
    averaging: float = 0.0
    """The delivered weights average about the last `1 / averaging` of the steps; 0 for none."""
    scored_rows: int | None = None
    """The most rows of each split that are scored, where each row is a job of its own."""
    least_gain: float | None = None
    """What doubling a run must take off its cost, for it to go on. `None` runs all the steps."""
    good_cost: float | None = None
    """Below this, there is too little left to gain."""
    flat_steps: int = 0
    """How long such a run waits for a cost that has not fallen at all."""
    row_groups: int = 1
    """Into which `spsa-classic` splits a step's rows. Each has its own direction."""
    warm_up: int = 0
    """Steps over which Adam's rate rises, after which it stays high. With none it soon decays."""

    @property
    def probing(self) -> Probing:
        return Probing(self.perturbation, self.directions)


class Change(NamedTuple):
    """A setting that was refitted to the caps before a step."""

    step: int
    setting: str
    old: int | None
    new: int | None
