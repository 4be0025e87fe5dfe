"""The language between the planner and the interpreter.

A program is an array of integers and one of numbers. The integers begin with the instructions,
each of `WIDTH` fields: its kind, the parts that threads may share out, and its arguments. The
tables that arguments point to follow.

A register holds complex elements, as a real and an imaginary vector in turn. In a narrow program
the lanes of a vector are eight rows. In a wide one they are eight neighbouring elements of one row.
"""

LANE_BITS = 3
LANES = 1 << LANE_BITS
WIDTH = 14

PREPARE, ZERO, ROTATE, PHASE, NORM, CONTRACT, READ, SEED, PULL, WEIGH, APPLY, COLLECT = range(12)
PHASE_AXIS = 3
"""In place of X, Y or Z, for a gate of a diagonal run."""

SIGNS, ONE, FIRST_FREE = 0, 2 * LANES, 2 * LANES + 2
"""Fixed addresses: `SIGNS + 2 * mask + flip` has each lane's sign under a mask, and `ONE` has 1."""

BLOCK_BITS = 10
"""Steps run on this many bits' worth of vectors at a time, which stay in the cache."""
PHASE_BITS = 7
"""Phases are added up for this many bits' worth of vectors at a time."""
SCRATCH_VECTORS = 4 << BLOCK_BITS

LEAST_KEPT, LEAST_PAIR, SCALE, LOG_SCALE, FIRST_SLOT = range(5)
"""Addresses in the float64 memory: each lane's account of its projections, and then its angles."""
