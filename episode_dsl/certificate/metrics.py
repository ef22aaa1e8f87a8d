"""The metrics of held-out error, and their confidence intervals."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from episode_dsl.certificate.parts import Score
from episode_dsl.model.gam import Floats

RESAMPLES = 2000
DRAWS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Metric:
    """By curve. The metric is the sum of `total` over the sum of `weight`, or for `fold_error` its exponential."""

    name: str
    total: Floats
    weight: Floats

    @classmethod
    def of(cls, name: str, curve: NDArray[np.intp], terms: Floats, count: int) -> "Metric":
        """`terms` has each observation's error, log ratio, or 1 where its interval holds it."""
        if name != "coverage" and name != "bias":
            with np.errstate(over="ignore"):
                terms = terms**2 if name == "rmse" else np.abs(terms)
        sums, counts = np.bincount(curve, terms, count).astype(float), np.bincount(curve, minlength=count)
        if name == "coverage":
            return cls(name, sums, counts.astype(float))
        means = sums / np.maximum(counts, 1)
        return cls(name, np.sqrt(means) if name == "rmse" else means, (counts > 0).astype(float))

    def estimate(self, curves: NDArray[np.bool_] | slice = slice(None)) -> float | None:
        weight = self.weight[curves].sum()
        return float(self._finish(self.total[curves].sum() / weight)) if weight else None

    def score(
        self, group: str | None, curves: NDArray[np.bool_], person: NDArray[np.intp], seed: int
    ) -> Score:
        """The interval is the percentile bootstrap over people, each with all of their curves."""
        curves = curves & (self.weight > 0)
        people, index = np.unique(person[curves], return_inverse=True)
        count, interval = len(people), None
        if count > 1:
            total, weight = (np.bincount(index, part[curves]) for part in (self.total, self.weight))
            rng, ratios = np.random.default_rng(seed), []
            for block in np.array_split(np.arange(RESAMPLES), RESAMPLES * count // DRAWS_AT_ONCE + 1):
                drawn = rng.integers(count, size=(len(block), count))
                ratios.append(total[drawn].sum(1) / weight[drawn].sum(1))
            low, high = self._finish(np.quantile(np.concatenate(ratios), [0.025, 0.975], method="nearest"))
            # Subjects who all score alike, as a few often do for `coverage`, say nothing of the uncertainty.
            interval = (float(low), float(high)) if low < high else None
        return Score(group=group, estimate=self.estimate(curves), interval=interval, subjects=count)

    def _finish(self, ratio: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(ratio) if self.name == "fold_error" else ratio
