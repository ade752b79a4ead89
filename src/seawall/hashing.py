"""A fixed 64-bit hash for kernels."""

from typing import Any

import numpy as np

from seawall.compiled import loop

_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@loop
def mix(state: int, value: Any) -> int:
    """Fold `value` into `state`, with the finaliser of SplitMix64."""
    bits = np.uint64(state) ^ np.uint64(value)
    bits = (bits ^ bits >> np.uint64(30)) * _FIRST
    bits = (bits ^ bits >> np.uint64(27)) * _SECOND
    return int(np.int64(bits ^ bits >> np.uint64(31)))


@loop
def fold(state: int, value: Any, secret: int) -> int:
    """Half the work of `mix`, for indexes that last no longer than a process. `secret` is odd."""
    bits = (np.uint64(state) ^ np.uint64(value)) * np.uint64(secret)
    return int(np.int64(bits ^ bits >> np.uint64(29)))
