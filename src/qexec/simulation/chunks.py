"""Cutting rows into chunks that fit the cache, and sharing the chunks over devices."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from qexec.support.arrays import Array, pad_to

# Past this many saved numbers, the backward pass runs each chunk again in place of storing it.
_MOST_SAVED = 1 << 25


def chunk_amplitudes() -> int:
    """A CPU wants a chunk in its cache. An accelerator wants enough work to fill it."""
    return 1 << 14 if jax.default_backend() == "cpu" else 1 << 24


def in_chunks(
    function: Callable[..., Array], arrays: tuple[Array, ...], size: int, saved_per_row: int
) -> jax.Array:
    """Apply a row-by-row function to at most `size` rows at a time."""
    rows = len(arrays[0])
    devices = jax.local_devices()[: -(-rows // size)]  # Less than a chunk is not worth the trip.
    count = len(devices) * -(-rows // (size * len(devices)))
    if count == 1:
        return jnp.asarray(function(*arrays))
    size = -(-rows // count)
    if rows * saved_per_row > _MOST_SAVED and count > len(devices):
        function = jax.checkpoint(function)
    each = partial(lax.map, lambda chunk: function(*chunk))
    if len(devices) > 1:
        spec, mesh = PartitionSpec("rows"), Mesh(devices, ("rows",))
        each = jax.shard_map(each, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    chunks = tuple(pad_to(a, count * size).reshape(count, size, *a.shape[1:]) for a in arrays)
    return jnp.asarray(each(chunks)).reshape(count * size, -1)[:rows]
