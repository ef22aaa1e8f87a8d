import numpy as np
import pytest

from episode_dsl import EpisodeError, edit
from episode_dsl.model.gam import Gam
from tests.editing.models import DECAY, ORAL, SUBJECTS, model, region, spline, values, verdict


def truth(intercept=1.5, asymptote=0):
    peak = Gam(
        intercept=intercept, terms=[spline("Dose", 0, 0.3, 0.6, 0.9), spline("Weight", 0.1, 0, -0.1, -0.2)]
    )
    return model(region(ORAL, {"peak.value": peak}, start=0, asymptote=asymptote))


@pytest.fixture(scope="module")
def data():
    rows = truth().predict(SUBJECTS.assign(id=SUBJECTS.index), [0.3, 0.7, 1, 1.5, 2, 3, 5, 8])
    return rows.assign(y=rows.pop("y_pred") + np.random.default_rng(0).normal(0, 0.1, len(rows)))


def test_a_refit_recovers_what_is_free(data):
    edited = edit(truth(intercept=1, asymptote=1), set="asymptote = 0", data=data)
    [errors] = edited.errors.itertuples()
    assert errors.refitted < 0.12 < 1 < min(errors.before, errors.edited)
    assert values(edited.model, "peak.value") == pytest.approx(values(truth(), "peak.value"), rel=0.05)
    assert verdict(edited.model, "asymptote = 0") == "proved"
    assert "(in-sample)" in str(edited)
    refitted = edited.model._fitted.outputs["y"].regions[0]
    assert refitted.variation
    assert all(term.covariance for term in refitted.parameters["peak.value"].terms)

    # Uncertainty does not outlive an edit without data.
    stale = edit(edited.model, drop="Weight").model._fitted.outputs["y"].regions[0]
    assert not stale.variation
    assert not any(term.covariance for term in stale.parameters["peak.value"].terms)


def test_a_later_refit_keeps_earlier_edits_against_the_data(data):
    claim = "peak.value decreases with Dose"
    earlier = edit(truth(), set="terminal_half_life = 0.5", drop="Weight", monotone=claim).model
    new = edit(earlier, data=data).model
    assert values(new, "terminal_half_life") == pytest.approx(0.5, rel=1e-12)
    assert verdict(new, f"{claim} and value(2) independent of Weight") == "proved"


def test_a_region_without_data_is_an_error(data):
    with pytest.raises(EpisodeError, match="no measurement in y, region 2"):
        edit(model(region(DECAY), region(DECAY)), set="asymptote = -5", region=2, data=data[data.Dose < 5])
