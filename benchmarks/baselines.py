"""Other methods on the same subjects. Each returns predictions in the order of the test observations."""

import warnings

import numpy as np
import pandas as pd
import pysindy
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.studies import mean_rmse, split

THRESHOLDS = (0.01, 0.1, 0.5, 2)
SUBSTEPS = 10


def feature_matrices(train, test):
    tables = [pd.DataFrame(subjects.features, index=range(len(subjects))) for subjects in (train, test)]
    both = pd.concat(tables)
    encoded = (pd.get_dummies(both) if both.shape[1] else both).to_numpy(float)
    return encoded[: len(train)], encoded[len(train) :]


def gradient_boosting(train, test):
    """scikit-learn's defaults, given time as one more feature."""
    seen, unseen = feature_matrices(train, test)
    predictions = {}
    for name, rows in train.observations.items():
        rows, wanted = rows.select(~rows.censored), test.observations[name]
        model = HistGradientBoostingRegressor(random_state=0)
        model.fit(np.column_stack([seen[rows.curve], rows.time]), rows.value)
        predictions[name] = model.predict(np.column_stack([unseen[wanted.curve], wanted.time]))
    return predictions


def sindy(train, test):
    """Quadratic terms in the state, time and features, as in the paper. It needs a common grid of times.

    The sparsity threshold is chosen on a part of the training subjects.
    """
    inner, held = (train.take(part) for part in split(len(train), 0))
    best = min(THRESHOLDS, key=lambda threshold: mean_rmse(held, _sindy(inner, held, threshold)))
    return _sindy(train, test, best)


def _states(subjects):
    return np.stack(
        [rows.value.reshape(len(subjects), -1) for rows in subjects.observations.values()], axis=-1
    )


def _sindy(train, test, threshold):
    states = _states(train)
    size = states.std(axis=(0, 1))
    times = np.linspace(0, 1, states.shape[1])
    seen, unseen = feature_matrices(train, test)
    seen, unseen = ((part - seen.mean(axis=0)) / (seen.std(axis=0) + 1e-12) for part in (seen, unseen))
    controls = np.column_stack([seen.repeat(len(times), axis=0), np.tile(times, len(seen))])
    slopes = pysindy.FiniteDifference(axis=1)(states / size, times[1])
    model = pysindy.SINDy(pysindy.STLSQ(threshold=threshold), pysindy.PolynomialLibrary(degree=2))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        rows = (-1, len(size))
        model.fit((states / size).reshape(rows), t=times[1], x_dot=np.reshape(slopes, rows), u=controls)
    # Its own `predict` spends most of its time checking arrays.
    coefficients, powers = np.asarray(model.coefficients()), model.feature_library.powers_
    factors = np.array([[*np.repeat(np.arange(len(row)), row), -1, -1][:2] for row in powers])

    # It starts from each held-out subject's first observation, and is kept from exploding: both favour it.
    state, step = _states(test)[:, 0] / size, times[1] / SUBSTEPS
    low, high = (states / size).min(axis=(0, 1)), (states / size).max(axis=(0, 1))

    def derivative(at, time):
        inputs = np.column_stack([at.clip(low, high), unseen, np.full(len(at), time), np.ones(len(at))])
        return inputs[:, factors].prod(axis=2) @ coefficients.T

    path = [state]
    for index in range(SUBSTEPS * (len(times) - 1)):
        middle = state + step / 2 * derivative(state, index * step)
        state = (state + step * derivative(middle, (index + 0.5) * step)).clip(low, high)
        path.append(state)
    simulated = np.stack(path[::SUBSTEPS], axis=1) * size
    return {name: simulated[..., index].ravel() for index, name in enumerate(test.observations)}
