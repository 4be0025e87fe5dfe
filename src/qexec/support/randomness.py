"""All randomness derives from a seed, a purpose and a step."""

import secrets
import zlib
from typing import NamedTuple

import numpy as np


class Key(NamedTuple):
    """Names one use of randomness, or one request to a backend.

    Keys that differ in any field give independent streams. `seed + step` would not: Aer replays
    the same shots for neighbouring seeds.
    """

    seed: int
    purpose: str
    step: int = 0

    def generator(self, *part: int) -> np.random.Generator:
        path = (zlib.crc32(self.purpose.encode()), self.step, *part)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=path))


def seed_or_fresh(seed: int | None) -> int:
    return secrets.randbits(63) if seed is None else seed
