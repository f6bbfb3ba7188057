"""Names for the kinds of NumPy array, and the hash behind all randomness per event."""

import hashlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def mix(values: Array) -> Array:
    """One step of SplitMix64 on each uint64: a bijection whose output bits all look independent."""
    x = values + np.uint64(0x9E3779B97F4A7C15)
    x ^= x >> np.uint64(30)
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x


def text_hash(text: str) -> np.uint64:
    """The first eight bytes of the text's SHA-256, read as a big-endian integer."""
    return np.uint64(int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big"))


def uniform(ids: Array, salt: str) -> Array:
    """A number in [0, 1) for each event id, independent between salts.

    Stored models route events with this function, so it is part of the model format and must not change.
    """
    return (mix(ids ^ text_hash(salt)) >> np.uint64(11)) * 2.0**-53


def poisson(ids: Array, salt: str) -> Array:
    """How often each event counts in a bootstrap: a Poisson number of mean 1."""
    return np.searchsorted(np.cumsum(np.exp(-1) / np.cumprod([1, *range(1, 12)])), uniform(ids, salt))
