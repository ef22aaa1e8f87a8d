"""Compile, train, verify."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pandas as pd

from episode_dsl.api.linting import plan_of
from episode_dsl.api.models import Model, Table, as_model, as_table
from episode_dsl.api.results import Result
from episode_dsl.api.specs import StrPath, as_spec
from episode_dsl.certificate.expectations import score_expectations, validation_of
from episode_dsl.certificate.issuing import Statistics, issue
from episode_dsl.compiler.compiling import check_quantities
from episode_dsl.data.study import load_study
from episode_dsl.language import tree
from episode_dsl.language.diagnostics import error
from episode_dsl.model.declarations import adapt
from episode_dsl.training.machine import cache_folder, check_device
from episode_dsl.training.parallel import Workers, open_workers
from episode_dsl.verify.domain import check_inhabited
from episode_dsl.verify.verifier import DEFAULT_BUDGET, Verifier


def check(
    spec: StrPath | tree.Spec,
    data: Table | None = None,
    *,
    model: Model | StrPath | None = None,
    budget: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
    progress: Callable[[str, int, int], None] | None = None,
) -> Result:
    """Trains a model to the spec, or takes the one given, and decides every claim. It writes no result files.

    `data` replaces the spec's file. `budget` is the number of boxes that the search may spend on a claim.
    `progress` is called with what is being done, the steps finished and the steps in all.
    """
    written = as_spec(spec)
    budget = DEFAULT_BUDGET if budget is None else budget
    if budget < 1:
        raise error(f"the budget must be at least 1, not {budget}")
    table = None if data is None else as_table(data)
    if model is None:
        with open_workers(jobs, scheduler, progress) as workers:
            resolved, checked, statistics = _train(written, table, workers, device, budget)
    else:
        checked = as_model(model)
        resolved, statistics = _adopt(written, table, checked, budget)
    if statistics.study:
        statistics = replace(statistics, data_file=_data_name(written, table))
    return Result(
        issue(written, resolved, checked._fitted, checked._text, statistics, budget, progress), checked
    )


def _train(
    written: tree.Spec, table: Path | pd.DataFrame | None, workers: Workers, device: str, budget: int
) -> tuple[tree.Spec, Model, Statistics]:
    # Once before the data is read, to fail early, and once with the ranges that the data supplies.
    plan_of(written)
    study = load_study(written, table)
    plan = plan_of(study.spec)
    check_device(device, workers)
    from episode_dsl.training.pipeline import Resources, train

    trained = train(plan, study.training, Resources(workers, device, cache_folder(), budget))
    validation = None
    if trained.held_out and trained.held_out_without_requirements:
        held_out = trained.held_out, trained.held_out_without_requirements
        validation = validation_of(study.training, *held_out, written.fit.folds)
    statistics = Statistics(
        study, trained=True, validation=validation, expectations=score_expectations(study.spec)
    )
    return study.spec, Model(trained.model), statistics


def _adopt(
    written: tree.Spec, table: Path | pd.DataFrame | None, model: Model, budget: int
) -> tuple[tree.Spec, Statistics]:
    spec = adapt(written, model._fitted)
    check_quantities(spec)
    check_inhabited(spec)
    _check_assumptions(spec, model, budget)
    if not any(isinstance(claim, tree.Expectation) for claim in spec.claims):
        return spec, Statistics()
    study = load_study(spec, table, for_training=False)
    return spec, Statistics(study, expectations=score_expectations(spec))


def _check_assumptions(spec: tree.Spec, model: Model, budget: int) -> None:
    """The model's own `assume` lines bound its domain too."""
    repeated = {assumption.condition for assumption in spec.assumptions}
    for assumption in (own for own in model._spec.assumptions if own.condition not in repeated):
        claim = tree.Claim("verify", assumption.text, assumption.condition)
        if Verifier(spec, model._fitted, budget).decide(claim, tighten=False).verdict != "proved":
            raise error(
                f"the spec's domain exceeds the model's, which assumes `{assumption.text}`",
                help=f"add `assume {assumption.text}`",
            )


def _data_name(spec: tree.Spec, table: Path | pd.DataFrame | None) -> str | None:
    if table is None:
        return spec.data and Path(spec.data.path).name
    return table.name if isinstance(table, Path) else None
