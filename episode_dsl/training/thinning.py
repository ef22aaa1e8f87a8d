"""Seeded samples of a large study, for work that need not see all of it."""

import numpy as np
from numpy.typing import NDArray

ROWS = 5000
FEWEST_CURVES = 100
MOST_CURVES = 1000
MOST_ROWS = 20_000


def thin(curve: NDArray[np.intp], seed: int) -> NDArray[np.bool_]:
    """Which rows to keep: whole curves with about `ROWS` rows between them. Very long curves lose some rows."""
    rng, curves = np.random.default_rng(seed), np.unique(curve)
    wanted = np.clip(ROWS * len(curves) // max(len(curve), 1), FEWEST_CURVES, MOST_CURVES)
    kept = np.isin(curve, rng.permutation(curves)[:wanted])
    kept[rng.permutation(np.flatnonzero(kept))[MOST_ROWS:]] = False
    return kept
