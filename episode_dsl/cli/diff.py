"""`episode diff`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from episode_dsl.cli import streams


def diff(
    old: Annotated[Path, Argument(metavar="OLD", help="A model.json.")],
    new: Annotated[Path, Argument(metavar="NEW", help="Another, with the same outputs.")],
    within: Annotated[
        str | None,
        Option(
            metavar="10%",
            help="Gate on this limit: a percentage of the largest absolute value of each subject's old curve, "
            "or a number in the output's unit.",
        ),
    ] = None,
    window: Annotated[str | None, Option(metavar="0..24", help="Compare only over these times.")] = None,
    output: Annotated[str | None, Option(metavar="NAME", help="Compare only this output.")] = None,
    budget: Annotated[
        int | None, Option(metavar="N", help="Boxes that the search may spend on a proof.")
    ] = None,
) -> None:
    """Compare two models, and prove a bound on the difference."""
    from episode_dsl.api import comparing

    with streams.progress_bar() as progress:
        found = comparing.diff(
            old, new, within=within, window=window, output=output, budget=budget, progress=progress
        )
    streams.show(found._report)
    raise typer.Exit(found.exit_status)
