"""The prior on the coefficients, learned by the Fellner-Schall update (Wood and Fasiolo 2017)."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from episode_dsl.model.gam import Floats
from episode_dsl.training.batches import to_numpy
from episode_dsl.training.layout import Block, Layout
from episode_dsl.training.priors import typical_raw
from episode_dsl.training.steps import bounded_step, factorise

FIRST_SPREAD = {"linear": 0.3, "levels": 0.3, "wiggle": 0.1}
"""The standard deviation of a block's effect before the data has had its say."""
MAX_SPREAD = 0.5
"""As a share of the intercept's standard deviation. It keeps what the data hardly sees from drifting."""
KEPT_SPREAD = 0.05
SPARSITY = 0.25
"""Degrees of freedom charged for having a block at all, which sends the weak ones to exactly 0."""


@dataclass(frozen=True)
class Smoothing:
    layout: Layout
    variances: Floats
    """Of each block's effect."""
    dispersion: Floats
    """For each raw parameter, by how much the likelihood overstates what the data knows of it."""
    centres: Floats
    spreads: Floats
    """With `centres`, the fixed prior of each intercept."""

    @classmethod
    def of(cls, intercepts: Layout) -> "Smoothing":
        centres, spreads = typical_raw(intercepts.form)
        centres[[link == "positive" for link in intercepts.form.parameters.values()]] = 0
        return cls(intercepts, spreads**2, np.ones(len(spreads)), centres, spreads)

    def with_blocks(self, blocks: list[Block], spread: float = 1.0) -> "Smoothing":
        first = {block: (spread * FIRST_SPREAD[block.basis.kind]) ** 2 for block in blocks if block.basis}
        variances = first | dict(zip(self.layout.blocks, self.variances, strict=True))
        layout = self.layout.with_blocks(blocks)
        return replace(self, layout=layout, variances=np.array([variances[block] for block in layout.blocks]))

    def with_dispersion(self, dispersion: Floats) -> "Smoothing":
        return replace(self, dispersion=dispersion)

    def halfway_to(self, other: "Smoothing") -> "Smoothing":
        return replace(self, variances=np.sqrt(self.variances * other.variances))

    @cached_property
    def mean(self) -> Floats:
        return np.where(self.layout.is_term[self.layout.block_of], 0, self.centres[self.layout.parameter_of])

    @cached_property
    def precision(self) -> Floats:
        """On the scale of the likelihood, and so raised by the dispersion."""
        layout = self.layout
        return layout.penalty * (self.dispersion[layout.parameter_of] / self.variances[layout.block_of])

    def gradient(self, coefficients: Floats) -> Floats:
        return self.precision @ (coefficients - self.mean)

    def covariance(self, normal: Tensor) -> Tensor:
        return torch.cholesky_inverse(factorise(normal + normal.new_tensor(self.precision)))

    def updated(
        self, coefficients: Floats, gradient: Tensor, normal: Tensor, prunable: NDArray[np.bool_]
    ) -> tuple["Smoothing", Floats]:
        """One update on the linearised problem, and each block's degrees of freedom before it."""
        layout, covariance = self.layout, self.covariance(normal)
        gradient = gradient + normal.new_tensor(self.gradient(coefficients))
        if np.isinf(layout.lower).all():
            step = -covariance @ gradient
        else:
            least = normal.new_tensor(layout.lower - coefficients)
            step = bounded_step(normal + normal.new_tensor(self.precision), gradient, least)
        freedom = layout.by_block(self._freedom(to_numpy(covariance))).clip(0)
        variances = layout.sizes(coefficients + to_numpy(step)) / (freedom + SPARSITY)
        variances = variances.clip(self.variances / 10, self.variances * 10)
        widest = MAX_SPREAD * self.spreads[[block.parameter for block in layout.blocks]]
        variances = variances.clip(np.where(prunable, 1e-16, KEPT_SPREAD**2), widest**2)
        return replace(self, variances=np.where(layout.is_term, variances, self.variances)), freedom

    def weak_features(
        self, coefficients: Floats, posterior: Tensor, keep: frozenset[str], people: int
    ) -> tuple[NDArray[np.bool_], Floats]:
        """The blocks of the features that fail a Wald test, and the best coefficients without them.

        With a dozen parameters to try, a feature without effect passes in one of them by chance.
        """
        layout, covariance = self.layout, to_numpy(posterior)
        freedom, inflation = self._freedom(covariance), np.sqrt(self.dispersion[layout.parameter_of])
        names = sorted({name for block in layout.blocks for name in block.features} - keep)
        uses = {name: np.array([name in block.features for block in layout.blocks]) for name in names}
        weak = np.zeros(len(layout.blocks), bool)

        def evidence(name: str) -> float:
            own = (uses[name] & ~weak)[layout.block_of]
            scaled = coefficients[own] / inflation[own]
            wald = scaled @ np.linalg.solve(covariance[np.ix_(own, own)], scaled)
            return float(wald - 2 * freedom[own].sum() - FEATURE * log(people) - BASE)

        while uses and evidence(weakest := min(uses, key=evidence)) < 0:
            # The others are judged as they would be without it, so one of two copies survives.
            own = (uses[weakest] & ~weak)[layout.block_of]
            regression = np.linalg.solve(covariance[np.ix_(own, own)], covariance[own]).T
            coefficients = coefficients - regression @ coefficients[own]
            covariance = covariance - regression @ covariance[own]
            weak |= uses.pop(weakest)
        return weak, coefficients

    def _freedom(self, covariance: Floats) -> Floats:
        freedom: Floats = 1 - np.einsum("ij,ij->j", covariance, self.precision)
        return freedom


FEATURE = 2
BASE = 6
