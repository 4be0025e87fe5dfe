"""The weights of a user's function come back in the form that it takes."""

import jax.numpy as jnp
import numpy as np
import pytest
from pytket import Circuit
from sympy import Symbol

import qexec


@pytest.mark.filterwarnings("error:Explicitly requested dtype")
def test_weights_are_unflattened_in_jaxs_own_precision():
    def angles(weights, row):
        return {"t": weights["bias"] + weights["scales"] @ row}

    start = {"bias": 0.3, "scales": jnp.zeros(2)}
    run = qexec.train(
        "circle", circuit=Circuit(1).Ry(Symbol("t"), 0), angles=angles, init=start, steps=2
    )
    found = run.model.model.unflatten(run.model.weights)
    np.testing.assert_allclose([found["bias"], *found["scales"]], run.model.weights, rtol=1e-6)
