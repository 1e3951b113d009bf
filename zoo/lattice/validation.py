"""Validation of gauge links: group membership, fermion phases, axis order and boundary detection.

Links have the shape `[t, (z,) y, x, mu, row, col]`, `dims` are the extents x, y, (z,) t, and plaquettes are means of
Re tr / Nc. A *seam* is a slice whose plaquettes to the next slice are far below those of the other slices.
"""

import math
from collections.abc import Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wilsonzoo.errors import InputError
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.gauge.statistics import LinkStatistics, compute_link_statistics
from wilsonzoo.schemas.base import Boundary
from wilsonzoo.schemas.layout import get_direction_names

UNITARITY_TOLERANCE = 1e-4
UNIT_PLAQUETTE_TOLERANCE = 2e-6
"""Distance from 1 within which a plaquette equals 1 up to single-precision rounding."""
PLAQUETTE_MARGIN = 0.1
"""Difference between two plaquettes, in addition to the noise threshold, that indicates misordered links or a seam."""
_ZERO_PLAQUETTE_RANGE = (0.02, 0.1)
"""A plaquette below this range always counts as zero, and one above it never does."""
_SAMPLE_SITE_COUNT = 256
_STAGGERED_REMEDY = "the links include staggered phases; remove the phases before saving the links"


def compute_noise_threshold(plaquette_count: float, colours: int, standard_deviations: float = 7) -> float:
    """Return a multiple of the standard deviation of the mean of `plaquette_count` Haar-random plaquettes.

    This bounds the fluctuations at any coupling.
    """
    inverse_variance = 4 if colours == 2 else 2 * colours**2
    return standard_deviations / math.sqrt(plaquette_count * inverse_variance)


def get_plane_mask(axis: int, dimension_count: int) -> Tensor:
    """Return a boolean mask `[plane]`, in the order of `LinkStatistics`, of the planes that contain `axis`."""
    planes = sorted(combinations(range(dimension_count), 2), key=lambda plane: plane[1])
    return torch.tensor([axis in plane for plane in planes])


def check_shape(shape: tuple[int, ...]) -> None:
    """Raise `InputError` unless `shape` is that of SU(2) or SU(3) links in 3 or 4 dimensions."""
    dimension_count = len(shape) - 3
    if dimension_count in (3, 4) and shape[-3] == dimension_count and shape[-2:] in ((2, 2), (3, 3)) and all(shape):
        return
    raise InputError(f"links of shape {shape} are not SU(2) or SU(3) matrices in 3 or 4 dimensions")


def check_group_membership(links: Tensor, defects: Tensor) -> None:
    """Raise `InputError` with the probable cause unless all `links` are in SU(Nc).

    Args:
        links: Finite links.
        defects: `[t, mu]`, the largest distance of a link from the group.
    """
    if defects.max() <= UNITARITY_TOLERANCE:
        return
    dimension_count = links.shape[-3]
    colours = links.shape[-1]
    t, mu = divmod(int(defects.argmax()), dimension_count)
    direction = get_direction_names(dimension_count)[mu]
    location = f"along {direction} on time slice {t}"
    U = links[t, ..., mu, :, :].flatten(0, -3).to("cpu", torch.complex128)
    determinants = torch.linalg.det(U)
    is_unitary = (U @ U.mH - torch.eye(colours)).abs().max() <= UNITARITY_TOLERANCE
    negative_count = int(((determinants + 1).abs() <= UNITARITY_TOLERANCE).sum())
    boundary_link_count = len(U) if direction == "t" else len(U) // links.shape[-4 - mu]
    invalid_direction_count = int((defects > UNITARITY_TOLERANCE).any(0).sum())
    if not U.flatten(1).any(1).all():
        cause = (
            f"some {location} are zero, which is valid only for all temporal links of the last slice (open boundary):"
            " the file is corrupt, or the axes are misnamed"
        )
    elif not is_unitary:
        cause = f"one {location} has a unitarity defect of {defects.max():.1e}, expected at most {UNITARITY_TOLERANCE}"
    elif negative_count and invalid_direction_count > 1:
        cause = f"the determinant is −1 along {invalid_direction_count} directions, so {_STAGGERED_REMEDY}"
    elif negative_count == boundary_link_count:
        cause = f"the determinant is −1 {location}, so {_format_antiperiodic_remedy(direction)}"
    else:
        cause = (
            f"one {location} has a determinant of phase {determinants.angle().abs().max():.3g}, expected 0:"
            " the links include a U(1) phase, as for twisted boundary conditions or an imaginary chemical potential"
        )
    raise InputError(f"the links are not in SU({colours}): {cause}")


def _format_antiperiodic_remedy(direction: str) -> str:
    return f"the links include the sign of an antiperiodic boundary in {direction}; remove it before saving the links"


def _sample_links(links: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the links `[site, mu, row, col]` at a fixed sample of sites x, and `[nu, site, ...]` those at x + nu."""
    check_shape(links.shape)
    extents = links.shape[:-3]
    volume = math.prod(extents)
    site_indices = np.random.default_rng(0).choice(volume, min(volume, _SAMPLE_SITE_COUNT), replace=False)
    coordinates = np.stack(np.unravel_index(site_indices, extents), 1)
    unit_vectors = np.eye(len(extents), dtype=int)[::-1]
    shifted_links = [links[*((coordinates + unit_vector) % extents).T] for unit_vector in unit_vectors]
    return links[*coordinates.T], np.stack(shifted_links)


def _compute_sample_plaquettes(U: NDArray[Any], shifted_U: NDArray[Any]) -> dict[tuple[int, ...], float]:
    """Return the plaquette of the result of `_sample_links` for each `order` that stores mu at index `order[mu]`."""
    site_count, dimension_count, colours, _ = U.shape
    # Stored link a, then stored link b one step along the axis m.
    paths = np.einsum("saij,msbjk->ambsik", U, shifted_U, optimize=True)
    loops = np.einsum("ambsik,bnasik->ambn", paths, paths.conj()).real / (site_count * colours)
    planes = list(combinations(range(dimension_count), 2))
    return {
        order: float(np.mean([loops[order[mu], mu, order[nu], nu] for mu, nu in planes]))
        for order in permutations(range(dimension_count))
    }


def _compute_sample_noise_threshold(U: NDArray[Any]) -> float:
    """Return the noise threshold of the plaquette on sampled links `U` of shape `[site, mu, row, col]`."""
    return compute_noise_threshold(len(U) * math.comb(U.shape[1], 2), U.shape[-1])


@np.errstate(all="ignore")
def check_staggered_phases(links: NDArray[Any]) -> None:
    """Raise `InputError` if `links` have a negative plaquette on a sample of sites.

    Staggered phases change the sign of every plaquette. The determinant does not show them in SU(2), nor in SU(3) if
    the last row was reconstructed.
    """
    U, shifted_U = _sample_links(links)
    if not max(abs(U).max(), abs(shifted_U).max()) <= 1 + UNITARITY_TOLERANCE:
        return  # `check_group_membership` reports the cause.
    plaquette = _compute_sample_plaquettes(U, shifted_U)[tuple(range(U.shape[1]))]
    if plaquette < -_compute_sample_noise_threshold(U):
        raise InputError(f"the plaquette is {plaquette:.2f}, expected a positive value: {_STAGGERED_REMEDY}")


@np.errstate(all="ignore")
def check_direction_order(links: NDArray[Any], direction_indices: Sequence[int]) -> None:
    """Raise `InputError` if transposing the matrices or permuting `mu` gives a far higher plaquette on a sample.

    Args:
        links: The links as the user's description orders them.
        direction_indices: The index of x, y, (z,) t along `mu` in the user's array.
    """
    U, shifted_U = _sample_links(links)
    dimension_count = U.shape[1]
    plaquettes = _compute_sample_plaquettes(U, shifted_U)
    transposed_plaquettes = _compute_sample_plaquettes(U.mT, shifted_U.mT)
    plaquette = plaquettes[tuple(range(dimension_count))]
    is_transposed = max(transposed_plaquettes.values()) > max(plaquettes.values())
    candidates = transposed_plaquettes if is_transposed else plaquettes
    best_order, best_plaquette = max(candidates.items(), key=lambda item: item[1])
    if best_plaquette > plaquette + PLAQUETTE_MARGIN + _compute_sample_noise_threshold(U):
        stored_indices = [direction_indices[mu] for mu in best_order]
        names = [name for _, name in sorted(zip(stored_indices, get_direction_names(dimension_count), strict=True))]
        remedy = "exchange row and col" if is_transposed else f'give `directions="{"".join(names)}"`'
        raise InputError(
            f"the axes or the directions are misnamed: the plaquette is {plaquette:.3g}, but {best_plaquette:.3g}"
            f" if you keep these axes and {remedy}"
        )


def check_site_order(plane_plaquettes: Sequence[float], dims: tuple[int, ...], colours: int) -> None:
    """Raise `InputError` if `plane_plaquettes`, in the order of `LinkStatistics`, indicate scrambled axes or extents.

    Links that do not share their sites give a plaquette of zero. At any coupling, the spatial planes have equal
    nonzero plaquettes, and so do the temporal planes.
    """
    plaquettes = torch.tensor(plane_plaquettes)
    is_temporal = get_plane_mask(len(dims) - 1, len(dims))
    volume = math.prod(dims)
    for name, values in ("spatial", plaquettes[~is_temporal]), ("temporal", plaquettes[is_temporal]):
        noise_threshold = compute_noise_threshold(volume * len(values), colours, standard_deviations=4)
        min_plaquette = np.clip(noise_threshold, *_ZERO_PLAQUETTE_RANGE)
        if values.mean() < min_plaquette:
            raise InputError(
                f"the axes or the extents are misnamed, or the links are random: the {name} plaquette is"
                f" {values.mean():.4f}, expected at least {min_plaquette:.4f}"
            )
        max_difference = PLAQUETTE_MARGIN + compute_noise_threshold(volume, colours)
        if min(dims) > 1 and values.max() - values.min() > max_difference:
            raise InputError(
                f"the axes or the extents are misnamed: the plaquettes of the {name} planes range from"
                f" {values.min():.4f} to {values.max():.4f}, expected equal values"
            )


def has_open_boundary(links: Tensor, statistics: LinkStatistics) -> bool:
    """Return whether all temporal `links` of the last time slice are zero. `statistics` are those of `links`."""
    return bool(len(links) > 1 and statistics.traces[-1, -1] == 0 and not links[-1, ..., -1, :, :].any())


def detect_boundary(links: Tensor, statistics: LinkStatistics) -> Boundary:
    """Return the boundary condition in time of `links`, whose plaquettes are in `statistics`.

    The Schrödinger functional fixes the spatial links at times 0 and T to constants, so that their plaquettes are 1.
    Those at T are not stored. Unless they equal those at 0, the last slice is a seam. Open-SF boundaries leave time 0
    free, and have only the seam.

    Raises:
        InputError: For a boundary or a seam in a spatial direction or at another time.
    """
    dims = tuple(links.shape[:-3])[::-1]
    colours = links.shape[-1]
    *spatial_axes, time_axis = range(len(dims))
    for axis in spatial_axes:
        plaquettes = statistics.by_site.unflatten(0, dims[-2::-1]).movedim(-2 - axis, 0).flatten(1, -2).mean(1)
        discontinuities = _find_seams(plaquettes, axis, dims, colours) | _find_flat_slices(plaquettes, axis, dims)
        _check_continuity("xyz"[axis], discontinuities)
    seams = _find_seams(statistics.by_time, time_axis, dims, colours)
    flat_slices = _find_flat_slices(statistics.by_time, time_axis, dims)
    if colours == 3 and seams:
        _check_reconstructed_sign(links, statistics, min(seams))
    last_slice = dims[-1] - 1
    is_open = has_open_boundary(links, statistics)
    has_boundary = is_open or last_slice in seams or 0 in flat_slices
    # Next to a free boundary the plaquette is physically lower, by 20% at β = 5.9.
    allowed_seams = {0, last_slice - 1, last_slice} if has_boundary else set()
    allowed_flat_slices = {0, last_slice} if is_open else {0}
    _check_continuity("t", (seams - allowed_seams) | (flat_slices - allowed_flat_slices))
    if not has_boundary:
        return "periodic"
    return "open" if is_open and not flat_slices else "schroedinger"


def _compute_seam_threshold(axis: int, dims: tuple[int, ...], colours: int) -> float:
    """Return the minimum deficit of the plaquette across a seam along `axis`."""
    return PLAQUETTE_MARGIN + compute_noise_threshold(math.prod(dims) / dims[axis] * (len(dims) - 1), colours)


def _find_seams(plaquettes: Tensor, axis: int, dims: tuple[int, ...], colours: int) -> set[int]:
    """Return the indices of the seams along `axis`, given `plaquettes` of shape `[slice, plane]`."""
    crossing_plaquettes = plaquettes[:, get_plane_mask(axis, len(dims))].mean(1)
    limit = crossing_plaquettes.quantile(0.75) - _compute_seam_threshold(axis, dims, colours)
    return set((crossing_plaquettes < limit).nonzero()[:, 0].tolist())


def _find_flat_slices(plaquettes: Tensor, axis: int, dims: tuple[int, ...]) -> set[int]:
    """Return the indices of at most two slices along `axis` with zero field strength, if all others have some.

    `plaquettes` has the shape `[slice, plane]`.
    """
    action_density = 1 - plaquettes[:, ~get_plane_mask(axis, len(dims))].mean(1)
    is_flat = action_density < UNIT_PLAQUETTE_TOLERANCE
    if is_flat.sum() > min(2, len(is_flat) // 2) or (action_density[~is_flat] <= 10 * UNIT_PLAQUETTE_TOLERANCE).any():
        return set()
    return set(is_flat.nonzero()[:, 0].tolist())


def _check_reconstructed_sign(links: Tensor, statistics: LinkStatistics, t: int) -> None:
    """Raise `InputError` if an antiperiodic sign causes the seam at time `t` in SU(3) `links`.

    Reconstructing the last row turns −U into diag(−1, −1, 1) U, which is in the group.
    """
    dims = tuple(links.shape[:-3])[::-1]
    time_axis = len(dims) - 1
    slices = links[[t, (t + 1) % len(links)]].flatten(1, -4)
    slices[0, :, time_axis, :2] *= -1
    change = compute_link_statistics(slices, Grid(dims[:-1])).by_time[0] - statistics.by_time[t]
    if change[get_plane_mask(time_axis, len(dims))].mean() > _compute_seam_threshold(time_axis, dims, colours=3):
        raise InputError(
            f"the first two rows of the temporal links on time slice {t} are negated,"
            f" so {_format_antiperiodic_remedy('t')}"
        )


def _check_continuity(direction: str, discontinuities: set[int]) -> None:
    """Raise `InputError` if there are `discontinuities`, which are slice indices along `direction`."""
    if discontinuities:
        raise InputError(
            f"the links have a boundary or a seam at {direction} = {min(discontinuities)}, where the lattice must be"
            " continuous: the axes or the extents may be misnamed"
        )
