"""`episode report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from episode_dsl.cli.streams import note


def report(
    certificates: Annotated[
        list[Path], Argument(metavar="CERTIFICATE", help="A certificate.json; several for a CI format.")
    ],
    out: Annotated[
        Path,
        Option(
            "--out", "-o", metavar="FILE", help="Ending in .html, .pdf, .docx, .xml (JUnit), .sarif or .md."
        ),
    ],
    model: Annotated[
        Path | None, Option(metavar="FILE", help="The default is the model.json beside it.")
    ] = None,
) -> None:
    """Write a report on a certificate, for people or for CI."""
    from episode_dsl.api import reporting

    try:
        reporting.write_report(certificates, out, model=model)
    except reporting.Unconfirmed as failure:
        print(failure, file=sys.stderr)
        raise typer.Exit(1) from None
    note(f"Wrote {out}")
