"""The native engine inside JAX's transformations.

Values and gradients come from host callbacks, which is safe because the engine is pure. The
derivatives of those, as `jax.hessian` needs, come from the qujax engine.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from qexec.errors import InputError
from qexec.measurements.request import Batch
from qexec.measurements.tally import Tally
from qexec.simulation.native import Simulated, Simulation, load_interpreter
from qexec.simulation.rounding import settled
from qexec.support.arrays import Array, is_traced, jax_uses_float64
from qexec.support.imports import import_in_turn


def traced_tally(batch: Batch, noisy: Callable[..., Simulated] | None = None) -> Tally:
    """`noisy` simulates in place of `settled`, and takes the same arguments."""
    float64, angles = jax_uses_float64(), jnp.asarray(batch.angles, float)
    simulate = noisy or settled
    if not noisy:
        load_interpreter(float64)
    n_outcomes, selects = batch.templates[0].n_outcomes, batch.postselects
    # Each array that crosses to the host costs as much as simulating a small batch.
    traced_shapes = (batch.shapes,) if is_traced(batch.shapes) else ()
    fixed = batch._replace(shapes=None if traced_shapes else batch.shapes, angles=None)

    paused: list[tuple[Array, Simulation]] = []
    differentiated = False

    def on_host(more: tuple[Array, ...], angles: Array, cotangent: Array = None) -> list[Array]:
        """Angles and slopes have their rows last, as the engine reads them fastest."""
        if angles.ndim > 2:  # The axes that `jax.vmap` adds in front become more rows.
            lead = *angles.shape[:-2], angles.shape[-1]
            shapes = np.broadcast_to(np.asarray(more[0]) if more else fixed.shapes, lead).ravel()
            flat = np.moveaxis(angles, -2, 0).reshape(-1, len(shapes))
            if cotangent is None:
                return [part.reshape(*lead, *part.shape[1:]) for part in on_host((shapes,), flat)]
            (found,) = on_host((shapes,), flat, cotangent.reshape(len(shapes), -1))
            return [np.moveaxis(found.reshape(-1, *lead), 0, -2)]
        shapes = np.asarray(more[0]) if more else fixed.shapes
        rows = Batch(fixed.templates, shapes, angles.T, fixed.columns)
        if cotangent is not None:
            with suppress(IndexError):  # Another thread's call may have taken it.
                seen, simulation = paused.pop()
                if np.array_equal(seen, angles):
                    return [simulation.run(cotangent).slopes.T]
            return [simulate(rows, float64, cotangent).slopes.T]
        # A gradient is likely to follow, and need not then run forwards again.
        if (
            differentiated
            and not (selects or noisy)
            and (simulation := Simulation(rows, float64, True)).can_pause
        ):
            joint = simulation.pause().joint
            paused[:] = [(angles.copy(), simulation)]
            return [joint]
        return list(simulate(rows, float64)[: 1 + selects])

    def by_qujax(more: tuple[Array, ...], scale: tuple[Array, ...], angles: Array) -> Array:
        if noisy:
            raise InputError(
                "Exact noise has first derivatives only, by jax.grad, jax.vjp or jax.jacrev. "
                "For second ones, take differences of gradients."
            )
        engine = import_in_turn("qexec.simulation.qujax_engine")
        for template in fixed.templates:
            engine.check_fits(template, float64, "Second derivatives hold every qubit at once.")
        joint = engine.joint_probabilities(
            fixed._replace(shapes=(*more, fixed.shapes)[0], angles=angles)
        )
        return joint * jnp.exp(-scale[0])[:, None] if scale else joint

    @jax.custom_jvp
    def values(more: Any, angles: Array) -> Any:
        shapes = [(len(angles), n_outcomes), (len(angles),)][: 1 + selects]
        return _called(on_host, shapes, more, angles.T)

    @values.defjvp
    def values_jvp(primals: Any, tangents: Any) -> Any:
        _, *scale = found = values(*primals)
        _, change = jax.jvp(partial(by_qujax, primals[0], tuple(scale)), primals[1:], tangents[1:])
        return found, (change, *map(jnp.zeros_like, scale))

    @jax.custom_jvp
    def slopes(more: Any, scale: Any, angles: Array, cotangent: Array) -> Array:
        return _called(on_host, [angles.shape[::-1]], more, angles.T, cotangent)[0].T

    @slopes.defjvp
    def slopes_jvp(primals: Any, tangents: Any) -> Any:
        def pulled(angles: Array, cotangent: Array) -> Array:
            return jax.vjp(partial(by_qujax, *primals[:2]), angles)[1](cotangent)[0]

        return slopes(*primals), jax.jvp(pulled, primals[2:], tangents[2:])[1]

    def forward(more: Any, angles: Array) -> Any:
        nonlocal differentiated
        differentiated = True
        found = values(more, angles)
        return found, (more, found[1:], angles)

    # The scale counts as a constant: the joint probabilities hold all of the derivative.
    simulated = jax.custom_vjp(lambda more, angles: values(more, angles))
    simulated.defvjp(forward, lambda saved, cotangents: (None, slopes(*saved, cotangents[0])))
    joint, *scale = simulated(traced_shapes, angles)
    return Tally(joint, log_scale=scale[0] if scale else None)


def _called(
    host: Callable[..., Any], shapes: list[tuple[int, ...]], more: Any, *arrays: Any
) -> Any:
    real = arrays[0].dtype

    def copied(more: Any, *given: Any) -> Any:
        return tuple(part.astype(real) for part in host(more, *map(np.asarray, given)))

    if not is_traced(more, arrays):  # As under `jax.grad` alone, where a callback would compile.
        return tuple(map(jnp.asarray, copied(more, *arrays)))
    results = tuple(jax.ShapeDtypeStruct(shape, real) for shape in shapes)
    if jax.default_backend() != "cpu":
        return jax.pure_callback(copied, results, more, *arrays, vmap_method="broadcast_all")

    def in_place(context: object, outputs: Any, more: Any, *given: Any) -> None:
        for output, found in zip(outputs, host(more, *map(np.asarray, given)), strict=True):
            np.asarray(output)[...] = found

    # This one copies no argument, which saves most of the time of a small call.
    return buffer_callback(in_place, results, vmap_method="broadcast_all")(more, *arrays)
