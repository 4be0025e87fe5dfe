"""Logic on measured bits, and its cases in the one form that gates take: bits with set values."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import zip_longest
from typing import Any, NamedTuple, TypeAlias

from qexec.errors import InputError

MAX_CASES = 256
_MAX_TESTS = 4096


class Test(NamedTuple):
    """A decision tree. Higher bits come first, so that `register < n` has a case a bit at most."""

    bit: Any
    if_zero: "Truth"
    if_one: "Truth"
    size: int = 1


Truth: TypeAlias = bool | Test
Unsigned: TypeAlias = Sequence[Truth]
"""An unsigned integer, least significant bit first."""


def is_set(bit: Any) -> Truth:
    """Whether a measured bit holds 1."""
    return Test(bit, False, True)


def choose(test: Truth, yes: Truth, no: Truth) -> Truth:
    """`yes` where `test` holds, and `no` elsewhere. All other logic is made of this."""
    if isinstance(test, bool):
        return yes if test else no
    if yes == no:
        return yes
    parts = (test, yes, no)
    bit = max(part.bit for part in parts if isinstance(part, Test))
    sides = (p[1:3] if isinstance(p, Test) and p.bit == bit else (p, p) for p in parts)
    zero, one = (choose(*side) for side in zip(*sides, strict=True))
    if zero == one:
        return zero
    size = 1 + sum(side.size for side in (zero, one) if isinstance(side, Test))
    if size > _MAX_TESTS:
        raise _too_intricate()
    return Test(bit, zero, one, size)


def both(left: Truth, right: Truth) -> Truth:
    """Logical and."""
    return choose(left, right, False)


def either(left: Truth, right: Truth) -> Truth:
    """Logical or."""
    return choose(left, True, right)


def negated(truth: Truth) -> Truth:
    """Logical not."""
    return choose(truth, False, True)


def constant(value: int) -> Unsigned:
    """A whole number as bits. Zero has none."""
    return [bool(value >> at & 1) for at in range(value.bit_length())]


def nonzero(number: Unsigned) -> Truth:
    """Whether any bit of a number is set."""
    return reduce(either, number) if number else False


def equal(left: Unsigned, right: Unsigned) -> Truth:
    """Whether two numbers are equal, whatever their widths."""
    return negated(nonzero(OPERATORS["^"](left, right)))


def less(left: Unsigned, right: Unsigned) -> Truth:
    """Whether `left` is below `right`, whatever their widths."""
    so_far: Truth = False
    for ours, theirs in zip_longest(left, right, fillvalue=False):
        so_far = choose(ours, both(theirs, so_far), either(theirs, so_far))
    return so_far


def resized(number: Unsigned, width: int) -> Unsigned:
    """A number cut off, or padded with zeros, to `width` bits."""
    return [*number, *[False] * width][:width]


def cases(truth: Truth) -> list[dict[Any, int]]:
    """The sets of bit values under which a condition holds, lowest bit first. No two overlap."""
    found = list(_paths(truth))
    if len(found) > MAX_CASES:
        raise _too_intricate()
    return found


def bits_of(truth: Truth) -> set[Any]:
    """The measured bits that a condition depends on."""
    if isinstance(truth, bool):
        return set()
    return {truth.bit} | bits_of(truth.if_zero) | bits_of(truth.if_one)


def _paths(truth: Truth) -> Iterator[dict[Any, int]]:
    if isinstance(truth, Test):
        for value, side in enumerate((truth.if_zero, truth.if_one)):
            yield from (path | {truth.bit: value} for path in _paths(side))
    elif truth:
        yield {}


def _too_intricate() -> InputError:
    return InputError(
        f"a condition has more than {MAX_CASES} cases, and each needs its own copy of the gate. "
        "Test fewer bits at once."
    )


def _bitwise(
    operation: Callable[[Truth, Truth], Truth],
) -> Callable[[Unsigned, Unsigned], Unsigned]:
    return lambda *numbers: [operation(*pair) for pair in zip_longest(*numbers, fillvalue=False)]


def _shifted_down(number: Unsigned, places: Unsigned) -> Unsigned:
    if not all(isinstance(place, bool) for place in places):
        raise InputError("bits can be shifted only by a constant.")
    return number[sum(1 << at for at, place in enumerate(places) if place) :]


OPERATORS: dict[str, Callable[..., Unsigned]] = {
    "!": lambda a: [negated(nonzero(a))],
    "~": lambda a: [negated(bit) for bit in a],
    "||": lambda a, b: [either(nonzero(a), nonzero(b))],
    "&&": lambda a, b: [both(nonzero(a), nonzero(b))],
    "|": _bitwise(either),
    "^": _bitwise(lambda a, b: choose(a, negated(b), b)),
    "&": _bitwise(both),
    "==": lambda a, b: [equal(a, b)],
    "!=": lambda a, b: [negated(equal(a, b))],
    "<": lambda a, b: [less(a, b)],
    ">": lambda a, b: [less(b, a)],
    "<=": lambda a, b: [negated(less(b, a))],
    ">=": lambda a, b: [negated(less(a, b))],
    ">>": _shifted_down,
}
"""By their signs in OpenQASM."""
