"""Each optimiser's name stands for a way to differentiate and an optax update rule."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import optax

from qexec.errors import InputError
from qexec.gradients.shift import Shift
from qexec.gradients.spsa import Spsa
from qexec.models.model import QuantumModel
from qexec.training.classic_spsa import ClassicSpsa, calibrated_gains
from qexec.training.differentiation import ByAutodiff, ByProbes, Differentiator
from qexec.training.plan import Plan
from qexec.training.problem import Problem

DIFFERENTIATORS: dict[str, Callable[[Problem], Differentiator]] = {
    "adam": ByAutodiff,
    "gd": ByAutodiff,
    "spsa": partial(ByProbes, Spsa),
    "spsa-classic": partial(ClassicSpsa, Spsa),
    "shift": partial(ByProbes, Shift),
}


def optimizer_name(given: Any, problem: Problem) -> str:
    """An optax optimiser gets the gradients of the backend's default one."""
    name = "adam" if problem.backend.exact else "spsa"
    if isinstance(given, optax.GradientTransformation):
        return name
    name = given or problem.model.defaults.get("optimizer", name)
    if not isinstance(name, str) or name not in DIFFERENTIATORS:
        raise InputError(f"Unknown optimizer {name!r}. Choose from: {', '.join(DIFFERENTIATORS)}.")
    if DIFFERENTIATORS[name] is ByAutodiff and not problem.backend.exact:
        raise InputError(
            f"--optimizer {name} needs autodiff, which shots do not have. "
            "Use spsa, spsa-classic or shift, or the exact qujax backend."
        )
    if DIFFERENTIATORS[name] is not ByAutodiff and not isinstance(problem.model, QuantumModel):
        raise InputError(f"The {problem.model.kind} model has no angles to probe. Use gd or adam.")
    return name


def update_rule(given: Any, plan: Plan) -> Any:
    if isinstance(given, optax.GradientTransformation):
        return given
    return _named_rule(plan.optimizer, plan.learning_rate)


@lru_cache(maxsize=64)
def _named_rule(name: str, first_rate: float) -> Any:
    """Cached, so that runs with the same rule share their compiled code."""
    if name == "gd":
        return optax.sgd(first_rate)
    if name == "spsa-classic":
        return calibrated_gains(first_rate)
    # Noisy gradients need their steps to shrink sooner, and gain less from momentum.
    decay_steps, momentum = (200, 0.9) if name == "adam" else (20, 0.8)
    # Blind to the number of steps, so that an extended run equals a longer one.
    return optax.adam(lambda step: first_rate * (1 + step / decay_steps) ** -0.5, momentum, 0.99)
