"""Settings for whatever the user left open. They follow from the model, never from its name."""

import numpy as np

from qexec.backends.forecast import expected_survival
from qexec.options import RunOptions
from qexec.training.estimators.base import Estimator, Prober
from qexec.training.plan import Plan


def default_plan(name: str, estimator: Estimator, options: RunOptions) -> Plan:
    problem = estimator.problem
    n_rows = len(problem.train.labels)
    given = {**problem.model.defaults, **options.given()}
    if "optimizer" in options.model_fields_set and name != problem.model.defaults.get("optimizer"):
        given = options.given()
    templates, rows = problem.train.encoded
    batch = min(given.get("batch_size", 1024), n_rows)
    if not isinstance(estimator, Prober):
        rate = given.get("learning_rate", 0.1)
        return Plan(name, given.get("steps", 500), batch, rate, patience=options.patience)
    survival = expected_survival(templates, np.bincount(rows.shapes, minlength=len(templates)))
    shots = (
        0
        if problem.backend.exact
        else options.shots or problem.backend.options.shots or round(16 / survival)
    )
    return Plan(
        name,
        given.get("steps", 300),
        batch,
        given.get("learning_rate", 0.1),
        given.get("perturbation", 0.08),
        1,
        shots,
        0 if problem.backend.exact else options.eval_shots or round(256 / survival),
        1 if problem.backend.exact else 5,
        options.patience,
    )
