"""Fitting one region: which composition, which features, and whether they vary by a level."""

from copy import copy
from dataclasses import dataclass

import numpy as np

from episode_dsl.compiler.plan import Candidate
from episode_dsl.language.tree import Feature, Spec
from episode_dsl.model.gam import Floats
from episode_dsl.training.layout import Block
from episode_dsl.training.pooled import pooled_curve
from episode_dsl.training.property_map import PropertyMap
from episode_dsl.training.sample import Sample
from episode_dsl.training.terms import main_blocks, promise, varied_blocks

MAX_COEFFICIENTS = 900
FEWEST_PER_LEVEL = 15
MAX_VARIED = 2
WARM = 5
HEAT = 3
FINISH = 20


@dataclass(frozen=True)
class Contender:
    fit: PropertyMap
    mains: list[Block]
    errors: Floats
    """Each curve's error when its person is held out."""

    @classmethod
    def of(cls, fit: PropertyMap, mains: list[Block]) -> "Contender":
        return cls(fit, mains, fit.held_out_errors())

    @property
    def candidate(self) -> Candidate:
        return self.fit.sample.candidate


def clearly_lower(errors: Floats, than: Floats, margin: float) -> bool:
    """By that share of the error, and by more than a standard error of the paired difference."""
    gains = than - errors
    return bool(gains.mean() > max(margin * than.mean(), gains.std() / np.sqrt(len(gains))))


def begin(sample: Sample, spec: Spec, keep: frozenset[str]) -> Contender:
    """Far enough to tell whether the composition is worth finishing."""
    fit, mains = PropertyMap(sample, pooled_curve(sample)[0], keep), main_blocks(sample, spec)
    fit.add(_affordable(fit, [block for block in mains if block.basis and block.basis.kind != "wiggle"]))
    fit.improve(WARM, smoothing=False)
    fit.add(_affordable(fit, mains))
    fit.improve(1, smoothing=False)
    fit.improve(HEAT, smoothing=True)
    return Contender.of(fit, mains)


def finish(contender: Contender) -> Contender:
    fit = copy(contender.fit)
    _settle(fit)
    return Contender.of(fit, contender.mains)


def vary(contender: Contender, spec: Spec) -> Contender:
    """Lets shape functions differ by the levels that the spec names, or else by those that clearly help."""
    sample = contender.fit.sample
    named = spec.fit.vary_by
    options = {
        feature.name: blocks
        for feature in spec.features
        if feature.levels
        and (_well_filled(sample, feature) if named is None else feature.name in named)
        and (blocks := varied_blocks(sample, contender.mains, feature))
    }
    if named is not None:
        return (
            _extended(contender, [block for blocks in options.values() for block in blocks])
            if options
            else contender
        )
    for _ in range(min(MAX_VARIED, len(options))):
        scores = {name: promise(sample, contender.fit.local, blocks) for name, blocks in options.items()}
        best = max(scores, key=lambda name: max(scores[name].values()))
        if max(scores[best].values()) < 6:
            break
        extended = _extended(contender, options.pop(best))
        if not clearly_lower(extended.errors, contender.errors, 0.01):
            break
        contender = extended
    return contender


def _extended(contender: Contender, blocks: list[Block]) -> Contender:
    fit = copy(contender.fit)
    # What was pruned may be needed now, and features without any effect need not be tried again.
    used = {name for block in fit.layout.blocks for name in block.features}
    fit.add(_affordable(fit, [*contender.mains, *blocks]), spread=0.3)
    fit.improve(2, smoothing=False)
    _settle(fit)
    return Contender.of(fit, contender.mains)


def _settle(fit: PropertyMap) -> None:
    fit.improve(FINISH, smoothing=True)
    if fit.drop_weak_features():
        fit.improve(FINISH // 3, smoothing=True)


def _affordable(fit: PropertyMap, blocks: list[Block]) -> list[Block]:
    """All the new blocks or, if they are too many to solve for quickly, the most promising."""
    present = set(fit.layout.blocks)
    blocks = [block for block in blocks if block not in present]
    room = max(MAX_COEFFICIENTS - len(fit.coefficients), MAX_COEFFICIENTS // 3)
    if sum(block.size for block in blocks) <= room:
        return blocks
    scores = promise(fit.sample, fit.local, blocks)
    ranked = sorted(blocks, key=lambda block: -scores[block])
    spent = np.cumsum([0, *(block.size for block in ranked)])
    return [
        block
        for block, before in zip(ranked, spent, strict=False)
        if before < room or not fit.keep.isdisjoint(block.features)
    ]


def _well_filled(sample: Sample, feature: Feature) -> bool:
    counts = np.unique(sample.subjects.features[feature.name], return_counts=True)[1]
    return bool((counts >= FEWEST_PER_LEVEL).sum() >= 2)
