"""Which theories, separations and times a spec can measure on a lattice."""

from collections.abc import Iterable, Sequence

from wilsonzoo.errors import InputError
from wilsonzoo.schemas.channels import GROUND_CHANNEL
from wilsonzoo.schemas.geometry import (
    Separation,
    SeparationLike,
    get_vector,
    has_channel,
    list_off_axis_separations,
    sort_separations,
    to_separation,
)
from wilsonzoo.schemas.lines import LinesSpec

_NO_SEPARATION_ERROR = "a gluelump has one source, and no separation"


def check_theory(spec: LinesSpec, group: str, dimension_count: int) -> None:
    """Raise `InputError` unless `spec` has operators for `group` in `dimension_count` dimensions."""
    if spec.group not in (None, group) or spec.dimension_count not in (None, dimension_count):
        expected = f"{spec.group or 'a lattice'} in {spec.dimension_count or dimension_count} dimensions"
        raise InputError(f"the model is for {expected}, but the field is {group} in {dimension_count}")
    if spec.has_adjoint_source and group == "SU(2)":
        for channel in spec.selected_channels or ():
            if channel.endswith("+"):
                raise InputError(f"SU(2) has no gluelump {channel}: give `channels=` of negative charge conjugation")


def resolve_separations(
    spec: LinesSpec, dims: Sequence[int], requested: Iterable[SeparationLike] | None = None
) -> tuple[Separation, ...]:
    """Return the `requested` separations in ascending order, or by default all of `spec` along an axis that fit.

    Each component is limited to half the smallest spatial extent in `dims`. Beyond that, the flux takes the shorter
    path around the lattice, and the energy is not V(r).
    """
    separations = sort_separations(map(to_separation, () if requested is None else requested))
    if spec.has_adjoint_source:
        if any(separations):
            raise InputError(f"{_NO_SEPARATION_ERROR}: omit `r=`")
        return (0,)
    max_r = min(dims[:-1]) // 2
    available = spec.separations or range(1, max_r + 1)
    separations = separations or tuple([r for r in available if r <= max_r] or available[:1] or [1])
    for r in separations:
        vector = get_vector(r)
        if not 1 <= vector[0] <= max_r:
            bound = f"1 ≤ r ≤ {max_r}" if isinstance(r, int) else f"components of at most {max_r}"
            raise InputError(f"r = {r} does not fit a spatial extent of {min(dims[:-1])}: expected {bound}")
        if any(vector[len(dims) - 1 :]):
            raise InputError(f"r = {r} has three components, but the lattice has two spatial dimensions")
        if not isinstance(r, int) and not (spec.classical or spec.has_off_axis_head):
            raise InputError(f"the model has no operators off the axes, such as r = {r}: use `lines-su3` or `ape`")
        if not _has_operators(spec, r):
            raise InputError(f"r = {r} has none of the selected channels: add {GROUND_CHANNEL} to `channels=`")
        if isinstance(r, int) and r not in available:
            raise InputError(f"the model has no network for r = {r}, only for r = {', '.join(map(str, available))}")
    return separations


def resolve_distances(spec: LinesSpec, dims: Sequence[int], requested: Iterable[int] | None = None) -> tuple[int, ...]:
    """Return `resolve_separations`, and raise `InputError` unless all of them lie along an axis."""
    if spec.has_adjoint_source:
        raise InputError(f"{_NO_SEPARATION_ERROR}: this takes a model of Wilson lines")
    separations = resolve_separations(spec, dims, requested)
    distances = tuple(r for r in separations if isinstance(r, int))
    if distances != separations:
        raise InputError("only `apply` and `correlators` take separations off the axes")
    return distances


def list_default_separations(
    spec: LinesSpec, dims: Sequence[int], r_max: float | None, *, off_axis: bool
) -> list[Separation]:
    """Return the separations of `spec` up to the length `r_max`, which defaults to half the smallest spatial extent."""
    if spec.has_adjoint_source:
        raise InputError(f"{_NO_SEPARATION_ERROR}: omit `r_max=` and `off_axis=`")
    limit = min(dims[:-1]) // 2
    distances = resolve_distances(spec, dims)
    r_max = limit if r_max is None else r_max
    if not distances[0] <= r_max <= limit:
        raise InputError(f"`r_max={r_max:g}` does not fit this model and lattice: expected {distances[0]} to {limit}")
    vectors = list_off_axis_separations(r_max, len(dims) - 1) if off_axis else []
    return [*(r for r in distances if r <= r_max), *(r for r in vectors if _has_operators(spec, r))]


def _has_operators(spec: LinesSpec, separation: Separation) -> bool:
    return any(has_channel(separation, channel) for channel in spec.outputs)


def check_time_extent(dims: Sequence[int], t_max: int) -> None:
    """Raise `InputError` unless `t_max` is positive and less than the time extent in `dims`."""
    if not 1 <= t_max < dims[-1]:
        raise InputError(f"t_max = {t_max} does not fit a time extent of {dims[-1]}: expected 1 to {dims[-1] - 1}")
