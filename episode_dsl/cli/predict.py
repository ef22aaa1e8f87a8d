"""`episode predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.json.")],
    rows: Annotated[Path, Argument(metavar="ROWS", help="A table of features, and of times unless --times.")],
    times: Annotated[str | None, Option(metavar="0,1,2", help="Predict every row at these times.")] = None,
) -> None:
    """Print the typical curve's values as CSV."""
    from episode_dsl.api.models import load_model
    from episode_dsl.language.diagnostics import error
    from episode_dsl.report.spreadsheet import write_csv

    try:
        wanted = None if times is None else [float(time) for time in times.split(",")]
    except ValueError:
        raise error(f"--times takes numbers separated by commas, not `{times}`") from None
    write_csv(load_model(model).predict(rows, wanted), sys.stdout)
