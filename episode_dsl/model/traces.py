"""Enough to recognise the observations that a model learned from, and too little to read one.

A trace is a Bloom filter in which one wrong guess in sixteen passes. No single value can be confirmed, but a
subject whose observations all pass is very unlikely to be new.
"""

from base64 import b64decode, b64encode
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import StringConstraints

from episode_dsl.model.fields import Frozen

Keys = NDArray[Any]
"""Unsigned 64-bit integers, whose arithmetic wraps round."""

PROBES = 4
BITS_PER_KEY = 6
"""With four probes, this leaves about half of the bits set."""


class Trace(Frozen):
    bits: Annotated[str, StringConstraints(pattern=r"^([A-Za-z0-9+/]{4})+$")]

    @classmethod
    def of(cls, keys: Keys) -> "Trace":
        # Whole groups of three bytes need no padding in base 64.
        bits = np.zeros(24 * max(len(np.unique(keys)) * BITS_PER_KEY // 24, 1), dtype=bool)
        bits[_places(keys, len(bits))] = True
        return cls(bits=b64encode(np.packbits(bits).tobytes()).decode())

    def passes(self, keys: Keys) -> tuple[NDArray[np.bool_], float]:
        """Which keys pass, and the chance that a new one does."""
        bits = np.unpackbits(np.frombuffer(b64decode(self.bits), dtype=np.uint8)).astype(bool)
        return np.asarray(bits[_places(keys, len(bits))].all(1)), float(bits.mean() ** PROBES)


def mix(keys: Keys) -> Keys:
    """The finaliser of SplitMix64 (Steele, Lea and Flood 2014)."""
    keys = (keys ^ keys >> 30) * 0xBF58476D1CE4E5B9
    keys = (keys ^ keys >> 27) * 0x94D049BB133111EB
    mixed: Keys = keys ^ keys >> 31
    return mixed


def _places(keys: Keys, size: int) -> Keys:
    return mix(keys[:, None] + np.arange(1, PROBES + 1, dtype=np.uint64)) % size
