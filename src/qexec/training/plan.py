"""The settings of a run, once nothing is left open."""

from dataclasses import dataclass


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
