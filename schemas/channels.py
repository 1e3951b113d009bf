"""Quantum numbers: the irreps of D4h for a static pair along a lattice axis, and those of O_h × C for a gluelump.

To add a new channel, list its label here, and build its representation in `wilsonzoo.symmetry.point_groups`.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from wilsonzoo.schemas.base import format_suggestion

Channel = Literal[
    "Sigma_g+", "Pi_u", "Sigma_u-", "Delta_g", "Sigma_u+", "Pi_g", "Sigma_g-", "Delta_u", "Delta_g'", "Delta_u'"
]
"""A lattice splits Δ in two. Delta transforms as y² − z² about the x axis, and Delta' as yz."""

CHANNELS: tuple[Channel, ...] = get_args(Channel)
GROUND_CHANNEL: Channel = "Sigma_g+"
SPLIT_CHANNEL = "Pi_u'"
"""A face diagonal splits Πu in two. This component points out of the face, and Pi_u lies in it."""

GluelumpChannel = Literal[
    "T1+-", "T1--", "T2--", "T2+-", "E+-", "E--", "A1+-", "A1--", "A2+-", "A2--",
    "A1++", "E++", "T2++", "T1-+", "T2-+", "T1++", "E-+", "A1-+", "A2++", "A2-+",
]  # fmt: skip
"""An irrep of the cubic group, then parity and charge conjugation."""

GLUELUMP_CHANNELS: tuple[GluelumpChannel, ...] = get_args(GluelumpChannel)
GluelumpSelection = Annotated[
    tuple[GluelumpChannel, ...],
    Field(min_length=1),
    AfterValidator(lambda channels: tuple(channel for channel in GLUELUMP_CHANNELS if channel in channels)),
]
LIGHTEST_GLUELUMP: GluelumpChannel = "T1+-"

_MAX_COPY_COUNT = 64


def _validate_channel_table(width: Any) -> Any:
    """Return `width`, or raise for an unknown channel or an invalid number of copies.

    pydantic would report only that a table is not a number.
    """
    if not isinstance(width, dict):
        return width
    for channel, copies in width.items():
        if channel not in CHANNELS:
            raise ValueError(f"unknown channel {channel!r}; {format_suggestion(str(channel), list(CHANNELS))}")
        if copies not in range(1, _MAX_COPY_COUNT + 1):
            raise ValueError(
                f"{channel} = {copies!r}: expected an integer from 1 to {_MAX_COPY_COUNT}, or omit the channel"
            )
    return width


Count = Annotated[int, Field(ge=1, le=_MAX_COPY_COUNT)]
Copies = Annotated[
    dict[Channel, Count],
    Field(min_length=1),
    AfterValidator(lambda copies: {channel: copies[channel] for channel in CHANNELS if channel in copies}),
]
Width = Annotated[Count | Copies, BeforeValidator(_validate_channel_table)]
"""A number of fields without quantum numbers, or the number of copies of each channel."""
type OutputWidth = int | Mapping[Any, int]
"""A `Width` whose channels may be those of a gluelump."""


def count_components(channel: str | None) -> int:
    """Return the dimension of the irrep. A Π doublet has a component along each transverse axis."""
    return {"P": 2, "E": 2, "T": 3}.get((channel or "")[:1], 1)


def get_copy_counts(width: OutputWidth) -> dict[str | None, int]:
    """Return the number of copies of each channel in `width`. The key None means no quantum numbers."""
    return {None: width} if isinstance(width, int) else dict(width.items())


def count_fields(width: OutputWidth) -> int:
    """Return the number of fields of a layer of this `width`. A doublet counts twice."""
    return sum(count_components(channel) * copies for channel, copies in get_copy_counts(width).items())


def list_field_labels(width: OutputWidth) -> list[tuple[str | None, int, int]]:
    """Return the channel, copy and component of each field of a layer of this `width`."""
    return [
        (channel, copy, component)
        for channel, copies in get_copy_counts(width).items()
        for copy in range(copies)
        for component in range(count_components(channel))
    ]
