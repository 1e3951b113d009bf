"""The separation of a static quark and antiquark: an integer on an axis, and otherwise a vector with a length."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from wilsonzoo.errors import InputError
from wilsonzoo.schemas.base import to_integer
from wilsonzoo.schemas.channels import GROUND_CHANNEL, SPLIT_CHANNEL

type Vector = tuple[int, int, int]
"""The absolute values of a displacement's components, in descending order."""

MAX_COMPONENT = 64

OFF_AXIS_CHANNELS = (GROUND_CHANNEL, "Pi_u", "Sigma_u-")
"""The channels that some separation off the axes has."""
_DEFAULT_DIRECTIONS = ((1, 1, 0), (1, 1, 1), (2, 1, 0))
"""The directions off the axes that MILC measures too."""
_DIAGONAL_IRREPS: dict[Vector, dict[str, str]] = {
    (1, 1, 0): {GROUND_CHANNEL: "Ag", "Pi_u": "B3u", "Sigma_u-": "Au", SPLIT_CHANNEL: "B2u"},
    (1, 1, 1): {GROUND_CHANNEL: "A1g", "Pi_u": "Eu", "Sigma_u-": "A1u"},
}
"""The irreps of D2h and of D3d. The z of D2h is the separation, and its y the lattice axis perpendicular to that."""


class OffAxisSeparation(float):
    """All rotations and reflections of `vector`. In arithmetic and in order it is its length.

    It equals no separation with another vector: 2:2:1 is not 3.
    """

    vector: Vector

    def __new__(cls, vector: Vector) -> Self:
        separation = super().__new__(cls, math.hypot(*vector))
        separation.vector = vector
        return separation

    def __getnewargs__(self) -> tuple[Vector]:  # type: ignore[override]
        return (self.vector,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OffAxisSeparation) and self.vector == other.vector

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.vector)

    def __repr__(self) -> str:
        return ":".join(map(str, self.vector))


type Separation = int | OffAxisSeparation
"""0 is a single adjoint source."""
type SeparationLike = Separation | str | Sequence[int]
"""A separation, or its vector as "2:2:1" or (2, 2, 1)."""


def get_vector(separation: Separation) -> Vector:
    return separation.vector if isinstance(separation, OffAxisSeparation) else (separation, 0, 0)


def get_direction(separation: Separation) -> Vector:
    """Return the shortest vector of which that of `separation` is a multiple."""
    x, y, z = get_vector(separation)
    divisor = math.gcd(x, y, z) or 1
    return x // divisor, y // divisor, z // divisor


def get_off_axis_irreps(separation: Separation) -> dict[str, str] | None:
    """Return the channels that are measured at `separation`, each with its lattice irrep, or None on an axis."""
    if not isinstance(separation, OffAxisSeparation):
        return None
    return _DIAGONAL_IRREPS.get(get_direction(separation), {GROUND_CHANNEL: "Ag"})


def has_channel(separation: Separation, channel: str | None) -> bool:
    """Return whether `channel` is measured at `separation`, if a model has operators for it."""
    irreps = get_off_axis_irreps(separation)
    return channel != SPLIT_CHANNEL if irreps is None else channel in irreps


def to_separation(value: Any) -> Separation:
    """Return the separation of a `SeparationLike`. A vector's signs and order do not matter."""
    if isinstance(value, OffAxisSeparation):
        return value
    if isinstance(value, str) and re.fullmatch(r"\d{1,4}(:\d{1,4})+", value):
        value = [int(component) for component in value.split(":")]
    if not _is_collection(value):
        return to_integer("r", value)
    components = [abs(to_integer("r", component)) for component in value]
    if len(components) not in (2, 3):
        raise InputError(f"a vector in `r=` has two or three components, not {len(components)}")
    x, y, z = sorted([*components, 0][:3], reverse=True)
    return OffAxisSeparation((x, y, z)) if y else x


def to_separations(values: Any) -> list[Separation] | None:
    """Return one separation, or an iterable of `SeparationLike`, as a list. None stays None."""
    if values is None:
        return None
    return [to_separation(value) for value in (values if _is_collection(values) else [values])]


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def sort_separations(separations: Iterable[Separation]) -> tuple[Separation, ...]:
    """Return the distinct `separations` by length, and among equal lengths with the one nearest to an axis first."""
    return tuple(sorted(set(separations), key=lambda r: (math.hypot(*get_vector(r)), -get_vector(r)[0], get_vector(r))))


def list_off_axis_separations(max_length: float, dimension_count: int) -> list[Separation]:
    """Return the default separations off the axes up to `max_length`, in `dimension_count` spatial dimensions."""
    return [
        to_separation([multiple * component for component in direction])
        for direction in _DEFAULT_DIRECTIONS
        for multiple in range(1, int(max_length / math.hypot(*direction)) + 1)
        if not any(direction[dimension_count:])
    ]


def _validate_separation(value: Any) -> Separation:
    separation = to_separation(value)
    if not 0 <= get_vector(separation)[0] <= MAX_COMPONENT:
        raise ValueError(f"expected components from 0 to {MAX_COMPONENT}, got {separation}")
    return separation


MeasuredSeparations = Annotated[
    tuple[
        Annotated[
            int | OffAxisSeparation,
            PlainValidator(_validate_separation),
            PlainSerializer(lambda r: r if isinstance(r, int) else list(r.vector)),
            WithJsonSchema({"anyOf": [{"type": "integer"}, {"type": "array", "items": {"type": "integer"}}]}),
        ],
        ...,
    ],
    Field(min_length=1),
    AfterValidator(sort_separations),
]
"""A document stores a separation as an integer, or as its vector."""
