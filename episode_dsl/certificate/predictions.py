"""The observations beside the model's predictions, for a report's pictures.

They hold subjects' rows, so they stay in a file of their own; the certificate records its hash.
"""

import json
from typing import Literal, Self

from pydantic import StrictFloat, model_validator

from episode_dsl.certificate.parts import Extended
from episode_dsl.model.fields import Frozen
from episode_dsl.model.storage import parse_json, validate

FORMAT_VERSION = 1


class OutputPredictions(Frozen):
    """Parallel columns, one entry per observation."""

    curve: tuple[int, ...]
    time: tuple[float, ...]
    observed: tuple[float, ...]
    censored: tuple[bool, ...]
    typical: tuple[Extended, ...]
    individual: tuple[Extended, ...] | None
    """From the subject's own curve, fitted to their observations."""
    held_out: tuple[Extended, ...] | None
    """From the fold that did not see the subject."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({len(column) for _, column in self if column is not None}) > 1:
            raise ValueError("its columns differ in length")
        return self


class Predictions(Frozen):
    format: Literal["episode-predictions"] = "episode-predictions"
    format_version: Literal[1] = 1
    curves: tuple[str, ...]
    curves_in_study: int | None = None
    """More than `curves` lists, where a large study is shown by a sample drawn with the spec's seed."""
    features: dict[str, tuple[StrictFloat, ...] | tuple[str, ...]]
    outputs: dict[str, OutputPredictions]

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.curves)
        if any(len(values) != count for values in self.features.values()):
            raise ValueError("a feature does not have one value for each curve")
        if any(not 0 <= curve < count for output in self.outputs.values() for curve in output.curve):
            raise ValueError("an observation belongs to no curve")
        return self


def predictions_text(predictions: Predictions) -> str:
    return json.dumps(predictions.model_dump(mode="json"), separators=(",", ":"), allow_nan=False) + "\n"


def parse_predictions(text: str, origin: str) -> Predictions:
    return validate(
        Predictions, parse_json(text, origin, "predictions"), origin, "predictions", FORMAT_VERSION
    )
