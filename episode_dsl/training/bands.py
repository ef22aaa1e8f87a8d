"""Standard errors of the shape functions, given the features and the smoothing that training chose."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from episode_dsl.model.gam import Features, Floats, Gam, LevelTerm, Term, spline_basis
from episode_dsl.model.regions import Region
from episode_dsl.model.spread import rounded
from episode_dsl.training.assembly import Part
from episode_dsl.training.batches import to_numpy
from episode_dsl.training.design import Local
from episode_dsl.training.influence import dispersions, influences
from episode_dsl.training.layout import Block
from episode_dsl.training.problem import RegionProblem
from episode_dsl.training.steps import factorise

FEWEST_PEOPLE = 4
DIGITS = 4


def with_bands(parts: Sequence[Part], problems: Sequence[RegionProblem]) -> list[Part]:
    """`problems` has one entry for each region of each part, in order."""
    remaining = iter(problems)
    return [
        (
            plan,
            model.model_copy(update={"regions": tuple(_banded(r, next(remaining)) for r in model.regions)}),
        )
        for plan, model in parts
    ]


def _banded(region: Region, problem: RegionProblem) -> Region:
    has_terms = any(gam.terms for gam in region.parameters.values())
    if not has_terms or len(np.unique(problem.subjects.person)) < FEWEST_PEOPLE:
        return region
    covariance = _covariance(problem)
    if not np.isfinite(covariance).all():
        return region
    layout, features = problem._design.layout, problem.subjects.features
    bases = dict.fromkeys(block.basis for block in layout.blocks)
    means = {basis: basis.columns(features).mean(0) if basis else np.ones(1) for basis in bases}
    centre = (
        np.concatenate([means[block.basis] for block in layout.blocks]) * layout.units[layout.parameter_of]
    )
    parameters = {}
    for index, name in enumerate(region.form.parameters):
        gam, terms = region.parameters[name], []
        for term in gam.terms:
            own = np.array([b.parameter == index and _feeds(b, term, gam) for b in layout.blocks])[
                layout.block_of
            ]
            grid, probe = _probe(term, features)
            centred = (problem.design(probe, len(grid))[name] - centre) * own
            terms.append(_with_errors(term, grid, centred, covariance))
        parameters[name] = gam.model_copy(update={"terms": tuple(terms)})
    return region.model_copy(update={"parameters": parameters})


@torch.inference_mode()
def _covariance(problem: RegionProblem) -> Floats:
    """The jackknife over people, whose observations are not independent, plus the bias that smoothing may add."""
    design, precision = problem._design, problem._prior_precision
    local = Local.of(design.sample, problem._noise, design.evaluate(problem.coefficients))
    normal = design.normal_equations(local)[1]
    inverse = torch.cholesky_inverse(factorise(normal + design.sample.tensor(precision)))
    influence = influences(design, local, inverse)
    dispersion = dispersions(design, influence, inverse, normal)[design.layout.parameter_of]
    bias = to_numpy(inverse) @ (precision * dispersion) @ to_numpy(inverse)
    covariance: Floats = to_numpy(influence.T @ influence) + bias
    return covariance


def _probe(term: Term, features: Features) -> tuple[NDArray[Any], Features]:
    """Enough values of the term's feature to determine it, and subjects that have them."""
    if isinstance(term, LevelTerm):
        grid = np.array([*term.effects])
    else:
        grid = np.concatenate([np.linspace(*ends, 4) for ends in pairwise(term.breaks)])
    probe = {name: values[:1].repeat(len(grid)) for name, values in features.items()} | {term.feature: grid}
    if term.when:
        probe[term.when.feature] = np.full(len(grid), term.when.level)
    return grid, probe


def _with_errors(term: Term, grid: NDArray[Any], centred: Floats, covariance: Floats) -> Term:
    """`centred` takes the fit's coefficients to the centred term's values on the grid."""
    if isinstance(term, LevelTerm):
        errors = np.sqrt(np.maximum(np.sum(centred @ covariance * centred, axis=1), 0))
        return term.model_copy(
            update={"errors": dict(zip(term.effects, rounded(errors, DIGITS), strict=True))}
        )
    mapping = np.linalg.lstsq(spline_basis(term.breaks, term.beyond, grid), centred)[0]
    matrix = mapping @ covariance @ mapping.T
    return term.model_copy(
        update={"covariance": tuple(rounded(row, DIGITS) for row in (matrix + matrix.T) / 2)}
    )


def _feeds(block: Block, term: Term, gam: Gam) -> bool:
    """What all levels share is stored with the first feature by which the function varies."""
    if block.basis is None or block.basis.feature != term.feature:
        return False
    by = term.when and term.when.feature
    if block.basis.by:
        return block.basis.by.feature == by
    return by == next((t.when.feature for t in gam.terms if t.feature == term.feature and t.when), None)
