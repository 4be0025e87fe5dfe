"""The kernel's passes over a register, forwards and back."""

from typing import Any

from numba import types

from qexec.simulation.density.instructions import AFFINE, ONE, WIDTH
from qexec.simulation.instructions import LANES
from qexec.simulation.kernel.lanes import as_lanes, compiled, inlined, load, magnitude, store

# The inverse of anything smaller might not fit in float32.
_LEAST_SCALE = 1e-30


@inlined
def item(array: Any, at: int) -> Any:
    return array[types.uintp(at)]  # Numba would test a signed index for counting from the end.


@inlined
def three(memory: Any, at: int, stride: int) -> tuple[Any, Any, Any]:
    return load(memory, at), load(memory, at + stride), load(memory, at + 2 * stride)


@inlined
def _group(count: int, stride: int) -> int:
    """The position of the I coefficient of a qubit whose X lies `stride` further on."""
    return 4 * count - 3 * (count & stride - 1)


@compiled
def _transform(memory: Any, chain: int, stride: int, size: int, source: int, target: int) -> None:
    a, b = three(memory, chain, 1), three(memory, chain + 3, 1)
    c, d = three(memory, chain + 6, 1), three(memory, chain + 9, 1)
    for count in range(size >> 2):
        at = _group(count, stride)
        i, (x, y, z) = load(memory, source + at), three(memory, source + at + stride, stride)
        store(memory, target + at, i)
        store(memory, target + at + stride, a[0] * i + b[0] * x + c[0] * y + d[0] * z)
        store(memory, target + at + 2 * stride, a[1] * i + b[1] * x + c[1] * y + d[1] * z)
        store(memory, target + at + 3 * stride, a[2] * i + b[2] * x + c[2] * y + d[2] * z)


@compiled
def _transform_back(memory: Any, chain: int, stride: int, size: int, tile: int) -> None:
    a, b = three(memory, chain, 1), three(memory, chain + 3, 1)
    c, d = three(memory, chain + 6, 1), three(memory, chain + 9, 1)
    for count in range(size >> 2):
        at = tile + _group(count, stride)
        x, y, z = three(memory, at + stride, stride)
        store(memory, at, load(memory, at) + a[0] * x + a[1] * y + a[2] * z)
        store(memory, at + stride, b[0] * x + b[1] * y + b[2] * z)
        store(memory, at + 2 * stride, c[0] * x + c[1] * y + c[2] * z)
        store(memory, at + 3 * stride, d[0] * x + d[1] * y + d[2] * z)


@inlined
def _plus(sums: Any, terms: Any, factor: Any) -> tuple[Any, Any, Any]:
    return sums[0] + terms[0] * factor, sums[1] + terms[1] * factor, sums[2] + terms[2] * factor


@compiled
def _add_slopes(memory: Any, total: int, stride: int, size: int, state: int, slopes: int) -> None:
    """Those in a chain's matrix, from the state before it and the slopes after it."""
    zero = as_lanes(memory, 0.0)
    for column in range(0, 4, 2):  # Twelve sums at once would not fit the registers.
        first = second = zero, zero, zero
        for count in range(size >> 2):
            at = _group(count, stride)
            after, before = three(memory, slopes + at + stride, stride), at + column * stride
            first = _plus(first, after, load(memory, state + before))
            second = _plus(second, after, load(memory, state + before + stride))
        for row in range(3):
            at = total + 3 * column + row
            store(memory, at, load(memory, at) + first[row])
            store(memory, at + 3, load(memory, at + 3) + second[row])


@compiled
def _multiply(
    memory: Any, table: Any, weights: Any, rows: int, width: int, source: int, target: int
) -> None:
    """A sparse matrix times `width` columns. The table has its rows' lengths, then its places."""
    entry = 0
    for row in range(rows):
        end, out = entry + item(table, row), target + row * width
        if width < 4:
            for column in range(width):
                total = as_lanes(memory, 0.0)
                for at in range(entry, end):
                    term = load(memory, source + column + item(table, rows + at))
                    total = total + item(weights, at) * term
                store(memory, out + column, total)
        for column in range(0, width & -4, 4):
            a = b = c = d = as_lanes(memory, 0.0)
            for at in range(entry, end):
                weight, place = item(weights, at), source + column + item(table, rows + at)
                a, b = a + weight * load(memory, place), b + weight * load(memory, place + 1)
                c, d = c + weight * load(memory, place + 2), d + weight * load(memory, place + 3)
            store(memory, out + column, a)
            store(memory, out + column + 1, b)
            store(memory, out + column + 2, c)
            store(memory, out + column + 3, d)
        entry = end


@inlined
def _sizes(code: Any, at: int) -> tuple[int, int, int, int, int]:
    return code[at], code[at + 1], code[at + 2], code[at + 3], code[at + 4]


@compiled
def block(op: Any, code: Any, weights: Any, memory: Any) -> None:
    result, state, first, second, tile = op[1], op[2], op[3], op[4], op[WIDTH - 1]
    n_tiles, mask, width, rows, columns = _sizes(code, op[7])
    addresses, table, own = code[op[8] :], code[op[9] :], weights[op[10] :]
    size, base = width * columns, 0
    for count in range(n_tiles):
        for at in range(size):
            store(memory, tile + at, load(memory, state + base + item(addresses, at)))
        if first != ONE:
            _transform(memory, first, op[5], size, tile, tile)
        if second != ONE:
            _transform(memory, second, op[6], size, tile, tile)
        _multiply(memory, table, own, rows, width, tile, result + count * width * rows)
        base = (base | mask) + 1 & ~mask


@compiled
def block_back(op: Any, code: Any, weights: Any, memory: Any) -> None:
    given, state, first, second, tile = op[1], op[2], op[3], op[4], op[WIDTH - 1]
    found, in_first, in_second = op[11], op[12], op[13]
    n_tiles, mask, width, rows, columns = _sizes(code, op[7])
    addresses, table, own = code[op[8] :], code[op[9] :], weights[op[10] :]
    size, base = width * columns, 0
    before, between = tile + size, tile + (size if second == ONE else 2 * size)
    for total in (in_first, in_second):
        for at in range(0 if total == ONE else AFFINE):
            store(memory, total + at, as_lanes(memory, 0.0))
    for count in range(n_tiles):
        _multiply(memory, table, own, columns, width, given + count * width * rows, tile)
        for at in range(0 if state == ONE else size):
            store(memory, before + at, load(memory, state + base + item(addresses, at)))
        if in_first != ONE:
            if second != ONE:
                _transform(memory, second, op[6], size, before, between)
            _add_slopes(memory, in_first, op[5], size, between, tile)
        if first != ONE:
            _transform_back(memory, first, op[5], size, tile)
        if in_second != ONE:
            _add_slopes(memory, in_second, op[6], size, before, tile)
        if second != ONE:
            _transform_back(memory, second, op[6], size, tile)
        for at in range(size):
            store(memory, found + base + item(addresses, at), load(memory, tile + at))
        base = (base | mask) + 1 & ~mask


@compiled
def join(op: Any, memory: Any) -> None:
    result, low, high, n_low = op[1], op[2], op[3], op[4]
    for upper in range(op[5]):
        factor = load(memory, high + upper)
        for at in range(n_low):
            store(memory, result + upper * n_low + at, factor * load(memory, low + at))


@compiled
def join_back(op: Any, memory: Any) -> None:
    given, low, high, n_low, in_low, in_high = op[1], op[2], op[3], op[4], op[6], op[7]
    for at in range(n_low):
        store(memory, in_low + at, as_lanes(memory, 0.0))
    for upper in range(op[5]):
        factor, total = load(memory, high + upper), as_lanes(memory, 0.0)
        for at in range(n_low):
            slope = load(memory, given + upper * n_low + at)
            total = total + slope * load(memory, low + at)
            store(memory, in_low + at, load(memory, in_low + at) + slope * factor)
        store(memory, in_high + upper, total)


@compiled
def scale(op: Any, memory: Any) -> None:
    """Make the largest coefficient 1, and keep the factor."""
    largest = as_lanes(memory, 0.0)
    for at in range(op[3]):
        size = magnitude(load(memory, op[2] + at))
        largest = 0.5 * (largest + size + magnitude(largest - size))
    store(memory, op[4], largest)
    for at in range(op[4] * LANES, (op[4] + 1) * LANES):
        memory[at] = 1 / max(memory[at], _LEAST_SCALE)
    times(memory, op[4], op[3], op[2], op[1])


@compiled
def times(memory: Any, factors: int, size: int, source: int, target: int) -> None:
    factor = load(memory, factors)
    for at in range(size):
        store(memory, target + at, factor * load(memory, source + at))
