"""The ways to hand a spec to the interface."""

from os import PathLike
from pathlib import Path
from typing import Literal

from episode_dsl.language import loading
from episode_dsl.language.tree import Spec

StrPath = str | PathLike[str]


def parse_spec(text: str, *, syntax: Literal["episode", "yaml"] = "episode", folder: StrPath = ".") -> Spec:
    """A spec from its text, for `check` or `lint`. Its data paths are relative to `folder`."""
    return loading.parse_spec(text, syntax=syntax, folder=Path(folder))


def as_spec(spec: StrPath | Spec) -> Spec:
    return spec if isinstance(spec, Spec) else loading.load_spec(Path(spec))
