"""The language between the noisy simulator's planner and its kernel.

A program is an array of integers and one of weights. The integers begin with the instructions,
each of `WIDTH` fields: its kind, the address of its result, and its arguments. The tables that
arguments point to follow. An address counts vectors, whose lanes are eight rows.
"""

WIDTH = 16

CHAIN, BLOCK, JOIN, SCALE, READ, SEED = range(6)
BACK = 6
"""Added to one of the first four, for the instruction that pulls slopes back through it."""

ONE = 0
"""The address of a vector of ones. As a chain, or as a chain's slopes, it stands for none."""
AFFINE = 12
"""A channel on one qubit keeps the trace, so it is four columns of X, Y and Z."""
PER_TURN = 10
"""What a chain keeps of each turn: the cosine, the sine, and each column's X and Y after it."""
