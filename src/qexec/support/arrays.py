"""Array types, and the few operations that must serve both NumPy and JAX."""

import os
import sys
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""A NumPy array, a JAX array or a JAX tracer."""
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]


def is_traced(*values: Any) -> bool:
    """Whether any value is inside `jax.jit`, `jax.grad` or `jax.vmap`. Never loads JAX."""
    if sys.modules.get("jax") is None or all(type(value) is np.ndarray for value in values):
        return False
    import jax  # Waits, if another thread is halfway through loading it.

    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def jax_uses_float64() -> bool:
    """JAX's own precision, or the one that it would start with. Never loads JAX."""
    if sys.modules.get("jax") is None:
        return os.environ.get("JAX_ENABLE_X64", "").lower() in ("y", "yes", "t", "true", "on", "1")
    import jax

    return bool(jax.enable_x64.value)


def namespace(*values: Any) -> ModuleType:
    """`jax.numpy` for traced values, and NumPy otherwise, which has nothing to compile."""
    return sys.modules["jax.numpy"] if is_traced(*values) else np


def sums_at(positions: Ints, values: Floats, size: int) -> Floats:
    """(size,): the values added up by position, which is the pull-back of indexing."""
    sums: Array = np.bincount(positions.ravel(), values.ravel(), size)
    return np.asarray(sums, float)


def row_blocks(rows: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def round_up(count: int, per_doubling: int) -> int:
    """To one of few sizes, because JAX compiles, and remembers a little, for each."""
    unit = 1 << max(count.bit_length() - per_doubling.bit_length(), 0)
    return -(-count // unit) * unit


def pad_to(array: Array, size: int, axis: int = 0) -> Array:
    """Lengthen one axis with zeros at its end."""
    missing = list(array.shape)
    missing[axis] = size - array.shape[axis]
    zeros = np.zeros(missing, array.dtype)
    return namespace(array).concatenate([array, zeros], axis) if missing[axis] else array
