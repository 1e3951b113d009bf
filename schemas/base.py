"""What all schemas share: strictness, the basic physical quantities, and one-line error messages."""

import codecs
import difflib
import math
import operator
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from wilsonzoo.errors import InputError

MAX_SITE_COUNT = 2**31 - 1
"""Kernels index sites with 32-bit integers."""


class Schema(BaseModel):
    """A frozen model that refuses unknown keys, NaN and infinity."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _check_known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {format_suggestion(str(key), list(cls.model_fields))}")
        return data

    @classmethod
    def parse(cls, data: Any, source: object) -> Self:
        """Validate `data`, as Python values or JSON bytes. Raise `InputError` with `source` and the invalid key."""
        try:
            if isinstance(data, bytes):
                return cls.model_validate_json(data.removeprefix(codecs.BOM_UTF8))
            return cls.model_validate(data)
        except ValidationError as error:
            first_error = error.errors()[0]
            key_path = ".".join(map(str, first_error["loc"]))
            message = first_error["msg"].removeprefix("Value error, ")
            raise InputError(": ".join(filter(None, [str(source), key_path, message]))) from None

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


def format_suggestion(word: str, choices: list[str]) -> str:
    """Return a hint for an error message: the nearest of `choices` to `word`, or all of them if none is near."""
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"


def to_integer(name: str, value: Any, *, minimum: int | None = None) -> int:
    """Return `value`, which may be a NumPy or torch integer, as an `int`.

    Raise `InputError`, with the parameter's `name`, if `value` is not an integer or is less than `minimum`.
    """
    with suppress(TypeError):
        integer = operator.index(value)
        if minimum is None or integer >= minimum:
            return integer
    bound = "" if minimum is None else f" of at least {minimum}"
    raise InputError(f"`{name}=` must be a whole number{bound}, not {value!r:.40}")


def to_integers(name: str, values: Any) -> list[int] | None:
    """Return one integer, or an iterable of them, as a list. None stays None."""
    if values is None:
        return None
    is_iterable = isinstance(values, Iterable) and not isinstance(values, str) and getattr(values, "ndim", 1) > 0
    return [to_integer(name, value) for value in (values if is_iterable else [values])]


def _normalize_group_name(name: Any) -> Any:
    match = re.fullmatch(r"\s*su\s*\(?\s*(\d)\s*\)?\s*", name, re.IGNORECASE) if isinstance(name, str) else None
    return f"SU({match[1]})" if match else name


def _check_site_count(dims: tuple[int, ...]) -> tuple[int, ...]:
    if (site_count := math.prod(dims)) > MAX_SITE_COUNT:
        raise ValueError(f"a lattice has at most {MAX_SITE_COUNT} sites, not {site_count}")
    return dims


Group = Annotated[Literal["SU(2)", "SU(3)"], BeforeValidator(_normalize_group_name)]
Beta = Annotated[float, Field(gt=0, le=1000)]
Dims = Annotated[
    tuple[Annotated[int, Field(ge=2)], ...], Field(min_length=3, max_length=4), AfterValidator(_check_site_count)
]
"""The extents x, y, (z,) t."""
Boundary = Literal["periodic", "open", "schroedinger"]
"""The boundary condition in time."""
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Fingerprint = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Signature = Annotated[tuple[float, ...], Field(min_length=2, max_length=16)]
"""Mean plaquettes of classes of time slices, which identify a configuration in any gauge."""
COLOUR_COUNTS = {"SU(2)": 2, "SU(3)": 3}


def sort_unique[Item: (int, tuple[int, int])](items: tuple[Item, ...]) -> tuple[Item, ...]:
    return tuple(sorted(set(items)))
