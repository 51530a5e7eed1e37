"""Seed derivation and random numbers that are independent of thread count and platform."""

import numpy as np

from rarefit.arrays import Array
from rarefit.runtime.jit import jit_subroutine, no_alloc_kernel

_UINT64_MASK = 2**64 - 1
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15  # SplitMix64's increment: 2**64 / golden ratio


def derive_seed(seed: int, *path: int) -> int:
    """Hash `seed` and `path`, such as (fold, member index), to an independent 32-bit seed.

    An empty `path` returns `seed` unchanged.
    """
    state = seed
    for key in path:
        state = (state * 0xD1342543DE82EF95 + (key + 1) * _GOLDEN_GAMMA) & _UINT64_MASK
        state = (state ^ state >> 32) * 0xD6E8FEB86659FD93 & _UINT64_MASK
    return state >> 32 if path else state


@jit_subroutine
def draw_integer(state: Array, limit: int) -> int:
    """Draw an integer in [0, `limit`), and advance `state`, an array of one uint64."""
    return int(draw_uniform(state) * limit)


@no_alloc_kernel
def draw_uniform(state: Array) -> float:
    """Draw a float in [0, 1) with SplitMix64 (Steele et al. 2014).

    `state` is an array of one uint64, which is advanced in place.
    """
    state[0] += np.uint64(_GOLDEN_GAMMA)
    bits = state[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (bits >> np.uint64(11)) * 2.0**-53
