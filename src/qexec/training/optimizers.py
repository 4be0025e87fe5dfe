"""Each optimiser's name stands for a way to differentiate and an update rule."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from qexec.errors import InputError
from qexec.gradients import adjoint
from qexec.gradients.centred_spsa import CentredSpsa
from qexec.gradients.packed_shift import PackedShift
from qexec.gradients.shift import Shift
from qexec.gradients.spsa import Spsa
from qexec.models.model import QuantumModel
from qexec.models.variational import VariationalModel
from qexec.support.imports import import_in_turn
from qexec.training.classic_spsa import ClassicSpsa, calibrated_gains
from qexec.training.differentiation import ByAdjoint, ByProbes, Differentiator
from qexec.training.gauss_newton import GaussNewton, damped_steps
from qexec.training.minimum_settings import minimum_rule
from qexec.training.plan import Plan
from qexec.training.problem import Problem
from qexec.training.updates import Rule, adam, descent
from qexec.training.whitening import whitened


def _exactly(problem: Problem) -> Differentiator:
    if isinstance(problem.model, QuantumModel) and adjoint.serves(problem.backend):
        return ByAdjoint(problem)
    import_in_turn("qexec.training.through_jax")
    from qexec.training.through_jax import ByAutodiff, WhollyByAutodiff

    return (ByAutodiff if isinstance(problem.model, QuantumModel) else WhollyByAutodiff)(problem)


def _by_shifts(problem: Problem) -> Differentiator:
    first = problem.train.encoded.templates[0]
    packs = first.observed and not (
        first.postselect or problem.backend.exact or problem.stepping.zne
    )
    return ByProbes(PackedShift if packs else Shift, problem)


DIFFERENTIATORS: dict[str, Callable[[Problem], Differentiator]] = {
    "adam": _exactly,
    "gd": _exactly,
    "spsa": lambda problem: ByProbes(CentredSpsa if problem.objective.centred else Spsa, problem),
    "spsa-classic": partial(ClassicSpsa, Spsa),
    "shift": _by_shifts,
    "gauss-newton": GaussNewton,
}


def optimizer_name(given: Any, problem: Problem) -> str:
    """An optax optimiser gets the gradients of the backend's default one."""
    # One circuit has no rows over which the noise of SPSA's choices could average out.
    on_shots = "shift" if isinstance(problem.model, VariationalModel) else "spsa"
    name = "adam" if problem.backend.exact else on_shots
    if _is_optax(given):
        return name
    name = given or problem.model.defaults.get("optimizer", name)
    if not isinstance(name, str) or name not in DIFFERENTIATORS:
        raise InputError(f"Unknown optimizer {name!r}. Choose from: {', '.join(DIFFERENTIATORS)}.")
    if DIFFERENTIATORS[name] is _exactly and not problem.backend.exact:
        raise InputError(
            f"--optimizer {name} needs autodiff, which shots do not have. "
            "Use spsa, spsa-classic, shift or gauss-newton, or the exact qujax backend."
        )
    if DIFFERENTIATORS[name] is not _exactly and not isinstance(problem.model, QuantumModel):
        raise InputError(f"The {problem.model.kind} model has no angles to probe. Use gd or adam.")
    return name


def update_rule(given: Any, plan: Plan, problem: Problem | None = None) -> Rule:
    if _is_optax(given):
        import_in_turn("qexec.training.optax_rule")
        from qexec.training.optax_rule import optax_rule

        return optax_rule(given)
    if problem and isinstance(problem.model, VariationalModel):
        return minimum_rule(update_rule(given, plan), problem, plan)
    if plan.optimizer == "gauss-newton":
        return damped_steps(plan.learning_rate)
    if plan.optimizer == "gd":
        return descent(plan.learning_rate)
    if plan.optimizer == "spsa-classic":
        paces = problem.model.paces if problem else 1.0
        return calibrated_gains(plan.learning_rate, paces, plan.row_groups > 1)
    if plan.optimizer == "adam":
        rule = adam(plan.learning_rate, 200, 0.9)
    elif plan.warm_up:
        # It soon forgets the first steep slopes, which would otherwise slow it on a plateau.
        rule = adam(plan.learning_rate, 300, 0.87, 0.96, plan.warm_up)
    else:
        # Noisy gradients need their steps to shrink sooner, and gain less from momentum.
        rule = adam(plan.learning_rate, 20, 0.8)
    return rule if problem is None else whitened(rule, problem.model, problem.train)


def _is_optax(given: Any) -> bool:
    """Never loads optax, which whoever has one of its optimisers has done."""
    loaded = sys.modules.get("optax") is not None
    return loaded and isinstance(given, import_in_turn("optax").GradientTransformation)
