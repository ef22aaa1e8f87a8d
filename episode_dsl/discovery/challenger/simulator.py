"""Subjects' curves under the fitted equations, followed until they settle or reach a horizon."""

from math import inf

import numpy as np

from episode_dsl.discovery.challenger.courses import QUIET, Course
from episode_dsl.discovery.challenger.dynamics import outputs_along
from episode_dsl.discovery.challenger.measures import Reading
from episode_dsl.discovery.challenger.training import Fitted
from episode_dsl.discovery.observations import Array
from episode_dsl.discovery.simulation import simulate
from episode_dsl.quantities.sample import Features

DOUBLINGS = 6
POINTS, POINTS_PER_DOUBLING = 1000, 150
TOLERANCES = (1e-9, 1e-7)
STEP_BUDGET = 3000
"""For the time that the data covers, and for each doubling of it."""
ESCAPE = 1e6
"""A curve is not followed once it is this many times its size during the data."""
MOST_KEPT = 2000

Readings = dict[str, Reading | None]


class Simulator:
    def __init__(self, fitted: Fitted, last_observed: float) -> None:
        span = fitted.spec.time_span
        self.ode, self._constants = fitted.ode, fitted.constants
        self.first, self.end = float(span.low), inf if span.high is None else float(span.high)
        self.window = (last_observed if self.end == inf else self.end) - self.first or 1.0
        # Curves change quickest at their start.
        elapsed = [np.linspace(0, 1, POINTS + 1) ** 2]
        if self.end == inf:
            elapsed += [np.geomspace(2**k, 2 ** (k + 1), POINTS_PER_DOUBLING + 1) for k in range(DOUBLINGS)]
        self._stages = [self.first + self.window * stage for stage in elapsed]
        if self.end < inf:
            self._stages[0][-1] = self.end
        self.horizon = float(self._stages[-1][-1])
        self._kept: dict[bytes, Readings] = {}

    @np.errstate(all="ignore")
    def readings(self, features: Features, count: int) -> list[Readings]:
        """For each subject, by output. A reading is None if the simulation failed at once."""
        columns = self.ode.columns(features, np.tile(self._constants, (count, 1)))
        keys = [row.tobytes() for row in columns]
        if len(self._kept) * len(self.ode.output_names) > MOST_KEPT:
            self._kept = {key: self._kept[key] for key in keys if key in self._kept}
        if new := {key: row for row, key in enumerate(keys) if key not in self._kept}:
            self._kept.update(zip(new, self._simulate(columns[list(new.values())]), strict=True))
        return [self._kept[key] for key in keys]

    def _simulate(self, columns: Array) -> list[Readings]:
        ode, times = self.ode, np.concatenate([self._stages[0], *(stage[1:] for stage in self._stages[1:])])
        values = np.full((len(TOLERANCES), len(columns), len(times), len(ode.output_names)), np.nan)
        states = np.array([ode.starts(columns)] * len(TOLERANCES))
        lengths, sizes = (
            np.zeros(len(columns), int),
            np.zeros((len(columns), states.shape[2] + values.shape[3])),
        )
        rows, done = np.arange(len(columns)), 0
        for stage in self._stages:
            for run, tolerance in reversed(list(enumerate(TOLERANCES))):
                path = simulate(
                    ode.rates,
                    states[run, rows],
                    stage,
                    columns[rows],
                    step_budget=STEP_BUDGET,
                    tolerance=tolerance,
                )
                states[run, rows] = path[:, -1]
                values[run, rows, done : done + len(stage)] = outputs_along(ode, stage, path, columns[rows])
            everything = np.concatenate([path, values[0, rows, done : done + len(stage)]], axis=2)
            sizes[rows] = np.maximum(sizes[rows], np.abs(everything).max(axis=1))
            # Equations with a switch may wake up again.
            quiet = (
                (np.ptp(everything, axis=1) <= QUIET * sizes[rows]).all(axis=1)
                & (done > 0)
                & (not ode.switches)
            )
            escaped = (
                np.abs(values[0, rows, done + len(stage) - 1])
                > ESCAPE * np.abs(values[0, rows, : POINTS + 1]).max(axis=1)
            ).all(axis=1)
            lengths[rows], done = done + len(stage), done + len(stage) - 1
            rows = rows[~quiet & ~escaped & np.isfinite(states[:, rows]).all(axis=(0, 2))]
            if not len(rows):
                break
        return [
            {
                name: self._reading(times[:length], *values[:, row, :length, index])
                for index, name in enumerate(ode.output_names)
            }
            for row, length in enumerate(lengths)
        ]

    def _reading(self, times: Array, fine: Array, rough: Array) -> Reading | None:
        course = Course.of(times, fine, rough, self.window, self.end)
        return Reading(course) if course else None
