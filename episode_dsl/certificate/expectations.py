"""Errors on held-out subjects: the cross-validated error, and the `expect` lines."""

from collections.abc import Mapping, Sequence

import numpy as np

from episode_dsl.certificate.document import ClaimEntry, ClaimVerdict, Errors, Score, Validation
from episode_dsl.data.subjects import Subjects
from episode_dsl.language import tree
from episode_dsl.language.diagnostics import error
from episode_dsl.model.gam import Floats

Predictions = Mapping[str, Floats]


def validation_of(subjects: Subjects, held_out: Predictions, without: Predictions, folds: int) -> Validation:
    def errors(outputs: Sequence[str]) -> Errors:
        return Errors(
            rmse=_rmse(subjects, held_out, outputs),
            rmse_without_requirements=_rmse(subjects, without, outputs),
        )

    pooled = errors([*held_out])
    return Validation(**dict(pooled), folds=folds, outputs={name: errors([name]) for name in held_out})


def _rmse(subjects: Subjects, predictions: Predictions, outputs: Sequence[str]) -> float:
    squares, counts = np.zeros((2, len(subjects)))
    for name in outputs:
        rows = subjects.observations[name]
        scored = ~(rows.censored | rows.consumed)
        squares += np.bincount(
            rows.curve[scored], (predictions[name] - rows.value)[scored] ** 2, len(subjects)
        )
        counts += np.bincount(rows.curve[scored], minlength=len(subjects))
    return float(np.mean(np.sqrt(squares[counts > 0] / counts[counts > 0])))


def score_expectations(spec: tree.Spec) -> dict[str, ClaimEntry]:
    for claim in spec.claims:
        if isinstance(claim, tree.Expectation):
            raise error("`expect` is not available yet", claim.span)
    return {}


def verdict_of_scores(expectation: tree.Expectation, scores: Sequence[Score]) -> ClaimVerdict:
    return "unknown"
