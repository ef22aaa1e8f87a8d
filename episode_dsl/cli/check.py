"""`episode check`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from episode_dsl.cli.streams import note, progress_bar, show


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


def check(
    spec: Annotated[Path, Argument(metavar="SPEC", help="A spec, as text or YAML.")],
    data: Annotated[Path | None, Option(metavar="FILE", help="Use this data, not the spec's.")] = None,
    model: Annotated[Path | None, Option(metavar="FILE", help="Verify this model; do not train.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write here, not to episode-out/NAME.")] = None,
    format: Annotated[Format, Option(help="What to print.")] = Format.TEXT,
    budget: Annotated[
        int | None, Option(metavar="N", help="Boxes that the search may spend on a claim.")
    ] = None,
    sign: Annotated[Path | None, Option(metavar="KEY", help="Sign with this Ed25519 private key.")] = None,
    jobs: Annotated[
        int | None, Option(metavar="N", help="Processes to use; the default is every core.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Train on this Dask cluster.")] = None,
    device: Annotated[Device, Option(help="Where torch trains.")] = Device.CPU,
) -> None:
    """Train a model, prove each claim and print the certificate."""
    from episode_dsl.api.specs import as_spec

    parsed = as_spec(spec)
    from episode_dsl.api import checking
    from episode_dsl.certificate.document import certificate_text
    from episode_dsl.model.storage import check_writable
    from episode_dsl.report.terminal import render_certificate

    # What can fail after training should fail before it.
    folder = out or Path("episode-out", parsed.name)
    check_writable(folder)
    if sign:
        from episode_dsl.certificate.signing import load_private_key

        load_private_key(sign)
    with progress_bar() as progress:
        result = checking.check(
            parsed,
            data,
            model=model,
            budget=budget,
            jobs=jobs,
            scheduler=scheduler,
            device=device.value,
            progress=progress,
        )
    result.save(folder, sign=sign)
    if format is Format.JSON:
        sys.stdout.write(certificate_text(result._certificate))
    else:
        show(render_certificate(result._certificate))
        sys.stdout.flush()
        note(f"The model and the certificate are in {folder}")
    raise typer.Exit(result.exit_status)
