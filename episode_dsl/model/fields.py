"""The building blocks of the file formats."""

import sys
from fractions import Fraction
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    StringConstraints,
    TypeAdapter,
)


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


Count = Annotated[int, Field(ge=0, le=10**15)]
ExactText = Annotated[str, StringConstraints(pattern=r"^-?\d+(\.\d+|/[1-9]\d*)?$", max_length=2000)]
_EXACT_TEXT = TypeAdapter(ExactText)


def _read_exact(value: Any) -> Fraction:
    number = value if isinstance(value, Fraction) else Fraction(_EXACT_TEXT.validate_python(value))
    if abs(number) > sys.float_info.max:
        raise ValueError("the number is too large")
    return number


def _write_exact(value: Fraction) -> str:
    places = next((n for n in range(40) if 10**n % value.denominator == 0), None)
    if not places:
        return str(value)
    whole, decimals = divmod(abs(value) * 10**places, 10**places)
    return f"{'-' if value < 0 else ''}{whole}.{int(decimals):0{places}}"


Exact = Annotated[
    Fraction,
    PlainValidator(_read_exact, json_schema_input_type=ExactText),
    PlainSerializer(_write_exact, return_type=ExactText),
]
"""A number from the spec, stored as text (`"0.1"`, `"1/3"`) so that no reader rounds it."""
