"""`diff` hands the checker terms with more factors than any model file has."""

from fractions import Fraction

from episode_dsl.editing.blending import Blend
from episode_dsl.editing.joining import join
from episode_dsl.language.tree import Number
from episode_dsl.model.gam import Gam, When
from tests.editing.models import DECAY, model, region, spline


def decay(effect):
    """Women start at e^effect at the highest dose, and men at 1."""
    term = spline("Dose", 0, 0, effect, effect, when=When(feature="Sex", level="F"))
    return model(region(DECAY, {"start.value": Gam(intercept=0, terms=[term])}, asymptote=0))._fitted


def test_a_change_for_one_level_is_not_lost():
    joined = join(decay(0.1), decay(0.2), "y")
    blend = Blend.of(joined, joined.spec.time_span)
    assert not blend.proves(Number(Fraction("0.1")), 100)
    assert blend.proves(Number(Fraction("0.2")), 100)
