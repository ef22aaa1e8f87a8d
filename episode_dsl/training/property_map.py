"""One region's GAMs, by Levenberg-Marquardt steps that alternate with updates of smoothing and weights."""

from collections.abc import Iterable
from math import log

import numpy as np
import torch
from torch import Tensor

from episode_dsl.model.gam import Floats
from episode_dsl.training.batches import to_numpy
from episode_dsl.training.design import Design, Local
from episode_dsl.training.influence import dispersions, held_out_errors, influences
from episode_dsl.training.layout import Block, Layout
from episode_dsl.training.likelihood import Noise
from episode_dsl.training.priors import typical_raw
from episode_dsl.training.problem import RegionProblem
from episode_dsl.training.sample import Sample
from episode_dsl.training.steps import bounded_step, factorise

FIRST_SPREAD = {"linear": 0.3, "levels": 0.3, "wiggle": 0.1}
"""The prior standard deviation of a block's effect before the data has had its say."""
MAX_SPREAD = 1.0
KEPT_SPREAD = 0.05
SPARSITY = 0.25
"""Degrees of freedom charged for having a block at all, which sends the weak ones to exactly 0."""
PRUNE = 0.02
TOLERANCE = 1e-3
FEATURE = 2.0


class PropertyMap:
    """A fit in progress. Its attributes are replaced, never changed in place, so a shallow copy is a branch."""

    def __init__(self, sample: Sample, raw: Floats, keep: frozenset[str]) -> None:
        """Starts without features, from raw parameters on the multiplicative links."""
        self.sample, self.keep = sample, keep
        positive = np.array([link == "positive" for link in sample.form.parameters.values()])
        centre, self._intercept_spread = typical_raw(sample.form)
        self._centre = np.where(positive, 0.0, centre)
        blocks = tuple(Block(index) for index in range(len(raw)))
        self.design = Design(
            sample, Layout(sample.form, blocks, np.where(positive, np.exp(raw.clip(-8, 8)), 1))
        )
        self.coefficients = np.where(positive, 1.0, raw)
        self.variances = self._intercept_spread**2
        self.dispersion = np.ones(len(raw))
        self._damping, self._age = 1e-3, 0
        self._evaluation = self.design.evaluate(self.coefficients)
        self._reweigh()

    @property
    def layout(self) -> Layout:
        return self.design.layout

    def add(self, blocks: Iterable[Block], spread: float = 1.0) -> None:
        """The new blocks start at 0, with that multiple of the usual prior spread."""
        new = {block: (spread * FIRST_SPREAD[block.basis.kind]) ** 2 for block in blocks if block.basis}
        variances = dict(zip(self.layout.blocks, self.variances, strict=True))
        self._rearrange(variances | {block: new[block] for block in new if block not in variances})
        self._age = 0

    def improve(self, steps: int, *, smoothing: bool) -> None:
        """At most that many steps, and fewer once they gain nothing."""
        for _ in range(steps):
            gradient, normal = self.design.normal_equations(self.local)
            freedom = None
            if smoothing or self._age == 0:
                covariance = self._covariance(normal)
                if self._age % 4 == 0:
                    influence = influences(self.design, self.local, covariance)
                    self.dispersion = dispersions(self.design, influence, covariance, normal)
                if smoothing:
                    freedom = self._smooth(covariance)
            self._age += 1
            gain = self._step(gradient, normal)
            pruned = freedom is not None and self._drop(self._prunable() & (freedom < PRUNE))
            self._reweigh()
            if gain < TOLERANCE * max(len(self.sample.rows.time) / 10, 1) and not pruned:
                break

    def drop_weak_features(self) -> bool:
        """Among many parameters, a feature without effect passes in one by chance; so each is also tested whole."""
        layout = self.layout
        covariance = to_numpy(self._covariance(self.design.normal_equations(self.local)[1]))
        freedom = 1 - (covariance * self._precision()).sum(1)
        coefficients, dispersion = self.coefficients, self.dispersion[layout.parameter_of]
        dropped = np.zeros(len(layout.blocks), bool)
        uses = {
            name: np.array([name in block.features for block in layout.blocks])
            for name in sorted({name for block in layout.blocks for name in block.features} - self.keep)
        }

        def evidence(name: str) -> float:
            own = (uses[name] & ~dropped)[layout.block_of]
            scaled = coefficients[own] / np.sqrt(dispersion[own])
            wald = scaled @ np.linalg.solve(covariance[np.ix_(own, own)], scaled)
            return float(wald - 2 * freedom[own].sum() - FEATURE * log(self.sample.people))

        while uses and evidence(weakest := min(uses, key=evidence)) < 0:
            own = (uses[weakest] & ~dropped)[layout.block_of]
            # The others are judged as they would be without it, so one of two copies survives.
            gain = np.linalg.solve(covariance[np.ix_(own, own)], covariance[own]).T
            coefficients, covariance = (
                coefficients - gain @ coefficients[own],
                covariance - gain @ covariance[own],
            )
            dropped |= uses.pop(weakest)
        changed = self._drop(dropped)
        self._reweigh()
        return changed

    def held_out_errors(self) -> Floats:
        covariance = self._covariance(self.design.normal_equations(self.local)[1])
        return held_out_errors(
            self.design, self.coefficients, influences(self.design, self.local, covariance)
        )

    def problem(self) -> RegionProblem:
        dispersion = float(np.exp(np.log(self.dispersion).mean()))
        return RegionProblem(
            self.coefficients, self.design, self._noise, self._mean(), self._precision(), dispersion
        )

    def _mean(self) -> Floats:
        layout = self.layout
        return np.where(layout.is_term[layout.block_of], 0, self._centre[layout.parameter_of])

    def _precision(self) -> Floats:
        layout = self.layout
        return layout.penalty * (self.dispersion[layout.parameter_of] / self.variances[layout.block_of])

    def _covariance(self, normal: Tensor) -> Tensor:
        return torch.cholesky_inverse(factorise(normal + self.sample.tensor(self._precision())))

    def _prunable(self) -> np.typing.NDArray[np.bool_]:
        return self.layout.is_term & [self.keep.isdisjoint(block.features) for block in self.layout.blocks]

    def _smooth(self, covariance: Tensor) -> Floats:
        """The Fellner-Schall update of each block's prior variance. Returns the blocks' degrees of freedom."""
        layout = self.layout
        freedom = layout.by_block(1 - (to_numpy(covariance) * self._precision()).sum(1)).clip(0)
        size = layout.by_block(self.coefficients * (layout.penalty @ self.coefficients))
        variances = (size / (freedom + SPARSITY)).clip(self.variances / 10, self.variances * 10)
        variances = variances.clip(np.where(self._prunable(), 1e-16, KEPT_SPREAD**2), MAX_SPREAD**2)
        self.variances = np.where(layout.is_term, variances, self.variances)
        return freedom

    def _step(self, gradient: Tensor, normal: Tensor) -> float:
        """Returns what the objective gained."""
        tensor, lower = self.sample.tensor, self.layout.lower
        mean, precision = self._mean(), self._precision()

        def objective(local: Local, coefficients: Floats) -> float:
            return float(local.loss + (coefficients - mean) @ precision @ (coefficients - mean) / 2)

        before = objective(self.local, self.coefficients)
        gradient, matrix = (
            gradient + tensor(precision @ (self.coefficients - mean)),
            normal + tensor(precision),
        )
        scale = torch.diag(normal.diagonal().mean().expand(len(normal)) + 1)
        for _ in range(8):
            step = bounded_step(matrix + self._damping * scale, gradient, tensor(lower - self.coefficients))
            trial = np.maximum(self.coefficients + to_numpy(step), lower)
            evaluation = self.design.evaluate(trial)
            local = Local.of(self.sample, self._noise, evaluation)
            gain = before - objective(local, trial)
            if gain >= 0 and all(part.isfinite().all() for part in local.normals):
                expected = -float(step @ (gradient + matrix @ step / 2))
                self._damping *= 0.2 if gain > 0.6 * expected else 2.0 if gain < 0.25 * expected else 0.7
                self._damping = max(self._damping, 1e-9)
                self.coefficients, self._evaluation = trial, evaluation
                return gain
            self._damping = max(self._damping * 8, 1e-6)
        self._damping = 1e-3
        return 0.0

    def _reweigh(self) -> None:
        predicted = self.sample.by_row([predicted for predicted, _ in self._evaluation])
        self._noise = Noise.estimate(self.sample, predicted)
        self.local = Local.of(self.sample, self._noise, self._evaluation)

    def _drop(self, unwanted: np.typing.NDArray[np.bool_]) -> bool:
        if unwanted.any():
            entries = zip(self.layout.blocks, self.variances, unwanted, strict=True)
            self._rearrange({block: variance for block, variance, drop in entries if not drop})
            self._evaluation = self.design.evaluate(self.coefficients)
        return bool(unwanted.any())

    def _rearrange(self, variances: dict[Block, float]) -> None:
        old, layout = self.layout.split(self.coefficients), self.layout.with_blocks(variances)
        self.coefficients = np.concatenate([old.get(block, np.zeros(block.size)) for block in layout.blocks])
        self.variances = np.array([variances[block] for block in layout.blocks])
        self.design = Design(self.sample, layout, self.design)
