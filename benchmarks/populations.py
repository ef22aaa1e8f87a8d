"""Oral-dose studies with known variation, from a compartment model that is not one of our curves."""

import numpy as np
import pandas as pd

TIMES = (0.25, 0.5, 1.0, 2.0, 3.5, 5.0, 8.0, 12.0, 18.0, 24.0)
ERRORS = {"additive": (0.2, 0.0), "proportional": (0.0, 0.15), "combined": (0.1, 0.12)}
"""The standard deviation of the additive part, and that of the proportional part."""

SPEC = """
model population
data "population.csv" {{ subject ID; time TIME }}
feature Dose in 100 .. 300
feature Arm in {{"a", "b"}}
output conc from DV {{ shape (+-b, --b, -+h); start = 0; error {error}; {censored} }}
require asymptote = 0
fit {{ folds {folds} }}
{extra}
"""


def population_spec(
    error: str = "combined", limit: float | None = None, folds: int = 5, extra: str = ""
) -> str:
    return SPEC.format(
        error=error, folds=folds, extra=extra, censored=f"censored below {limit}" if limit else ""
    )


def population(count: int, seed: int, error: str = "combined", spread: float = 0.3) -> pd.DataFrame:
    """Absorption, clearance and volume are log-normal with that spread. `Arm` has no effect."""
    rng = np.random.default_rng(seed)
    dose, time = rng.uniform(100, 300, (count, 1)).round(1), np.array(TIMES)
    absorption, clearance, volume = np.exp(rng.normal(0, spread, (3, count, 1)).T + np.log([1.2, 3, 30])).T
    elimination = clearance / volume
    shape = (np.exp(-elimination * time) - np.exp(-absorption * time)) / (1 - elimination / absorption)
    own = dose / volume * shape
    additive, proportional = ERRORS[error]
    observed = own + np.hypot(additive, proportional * own) * rng.standard_normal(own.shape)
    columns = {
        "ID": 100_000 * seed + np.arange(count)[:, None],
        "TIME": time,
        "Dose": dose,
        "Arm": np.where(np.arange(count) % 2, "b", "a")[:, None],
        "DV": observed.round(4),
    }
    return pd.DataFrame(
        {name: np.broadcast_to(values, own.shape).ravel() for name, values in columns.items()}
    )


def true_effects(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """On the logarithm of the curve's height, in `effects_study`."""
    return {
        "Dose": np.log(rows.Dose.to_numpy()),
        "Age": 0.3 * np.sin((rows.Age.to_numpy() - 20) / 12),
        "Arm": 0.35 * (rows.Arm == "b").to_numpy(),
    }


def effects_study(count: int, seed: int) -> pd.DataFrame:
    """A population in which age and arm also scale the curve."""
    rows = population(count, seed, "proportional")
    rows["Age"] = np.random.default_rng([seed, 1]).uniform(20, 80, count).round().repeat(len(TIMES))
    effects = true_effects(rows)
    return rows.assign(DV=rows.DV * np.exp(effects["Age"] + effects["Arm"]))
