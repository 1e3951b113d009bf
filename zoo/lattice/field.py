"""Gauge configurations in memory."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wilsonzoo.errors import InputError
from wilsonzoo.grid import Grid
from wilsonzoo.kernels.gauge.statistics import compute_link_statistics
from wilsonzoo.lattice import validation
from wilsonzoo.schemas.base import Boundary
from wilsonzoo.schemas.layout import FileLayout


class Averages(NamedTuple):
    """Lattice means of Re tr / Nc, computed in float64. The zero links of an open boundary count as they are stored."""

    plaquette: float
    plaquette_spatial: float
    plaquette_temporal: float
    link_trace: float


@dataclass(frozen=True, eq=False)
class GaugeField:
    """An SU(2) or SU(3) configuration on a lattice of 3 or 4 dimensions, validated on construction.

    `links` is a complex tensor `[t, (z,) y, x, mu, row, col]` with mu = x, y, (z,) t, on a CPU or GPU. Do not
    modify it.
    `wilson_beta` is set if the configuration is known to come from the pure Wilson action at that coupling.
    `format` is the lower-case format of the source file. Space is periodic; the `boundary` in time is detected from
    the links.
    """

    links: Tensor = field(repr=False)
    wilson_beta: float | None = None
    format: str | None = None
    seed: int | None = None
    """The seed of the `MarkovChain` that generated the configuration, if any."""
    averages: Averages = field(init=False)
    boundary: Boundary = field(init=False)
    temporal_plaquettes: tuple[float, ...] = field(init=False, repr=False)
    """The mean plaquette between each time slice and the next."""
    spatial_plaquettes: tuple[float, ...] = field(init=False, repr=False)
    """The mean plaquette within each time slice."""
    plane_plaquettes: tuple[float, ...] = field(init=False, repr=False)
    """The mean plaquette of each plane: xy, xz, yz, xt, yt, zt, or xy, xt, yt in three dimensions."""

    def __post_init__(self) -> None:
        validation.check_shape(tuple(self.links.shape))
        statistics = compute_link_statistics(self.by_site(), self.grid)
        if not all(tensor.isfinite().all() for tensor in statistics):
            raise InputError("the links contain NaN or infinity")
        if validation.has_open_boundary(self.links, statistics):
            statistics.defects[-1, -1] = 0
        validation.check_group_membership(self.links, statistics.defects)
        plane_plaquettes = statistics.by_time.mean(0)
        is_temporal = validation.get_plane_mask(len(self.dims) - 1, len(self.dims))
        averages = Averages(
            plaquette=plane_plaquettes.mean().item(),
            plaquette_spatial=plane_plaquettes[~is_temporal].mean().item(),
            plaquette_temporal=plane_plaquettes[is_temporal].mean().item(),
            link_trace=statistics.traces.mean().item(),
        )
        object.__setattr__(self, "averages", averages)
        object.__setattr__(self, "temporal_plaquettes", tuple(statistics.by_time[:, is_temporal].mean(1).tolist()))
        object.__setattr__(self, "spatial_plaquettes", tuple(statistics.by_time[:, ~is_temporal].mean(1).tolist()))
        object.__setattr__(self, "plane_plaquettes", tuple(plane_plaquettes.tolist()))
        object.__setattr__(self, "boundary", validation.detect_boundary(self.links, statistics))

    @classmethod
    def from_array(
        cls, links: Any, axes: str | Sequence[str], *, directions: str | None = None, wilson_beta: float | None = None
    ) -> "GaugeField":
        """Copy an array with named axes into a validated field.

        Args:
            links: A complex NumPy or torch array with 6 or 7 axes.
            axes: The axis names, such as "mu t z y x row col". `row col` may be omitted if they come last.
            directions: The order along `mu`, such as "txyz". Defaults to "xyzt" ("xyt" in three dimensions).
            wilson_beta: The coupling, if the configuration comes from the pure Wilson action.

        Raises:
            InputError: If the links are not in the group, include staggered phases, or have plaquettes that
                contradict `axes` or `directions`.
        """
        array = links.detach().cpu().resolve_conj().numpy() if isinstance(links, Tensor) else np.asarray(links)
        layout = FileLayout(axes=axes if isinstance(axes, str) else " ".join(axes), directions=directions)
        axis_indices, direction_indices = layout.arrangement(array.shape)
        if array.dtype.kind != "c":
            raise InputError(f"links must be complex, got {array.dtype}")
        array = array.transpose(axis_indices)
        ordered_links = np.empty(array.shape, f"c{min(array.itemsize, 16)}")
        for mu, stored_index in enumerate(direction_indices):
            ordered_links[..., mu, :, :] = array[..., stored_index, :, :]
        return build_external_field(ordered_links, direction_indices, wilson_beta=wilson_beta)

    @property
    def dims(self) -> tuple[int, ...]:
        """The extents x, y, (z,) t."""
        return tuple(self.links.shape[:-3])[::-1]

    @property
    def colours(self) -> int:
        return self.links.shape[-1]

    @property
    def group(self) -> str:
        """Either "SU(2)" or "SU(3)"."""
        return f"SU({self.colours})"

    @property
    def plaquette(self) -> float:
        """The mean of Re tr P / Nc over all sites and planes."""
        return self.averages.plaquette

    @property
    def grid(self) -> Grid:
        """The geometry of a time slice."""
        return Grid(self.dims[:-1])

    def by_site(self) -> Tensor:
        """Return a view of the links as `[t, site, mu, row, col]`."""
        return self.links.flatten(1, -4)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the first entry of each link, which is independent of the file format and the precision."""
        digest = hashlib.sha256(repr(self.dims).encode())
        for first_entries in self.links[..., 0, 0].cpu().numpy():
            digest.update(np.ascontiguousarray(first_entries, "<c8").data)
        return digest.hexdigest()[:32]


def build_external_field(links: NDArray[Any], direction_indices: Sequence[int] | None, **metadata: Any) -> GaugeField:
    """Build a field from the links of another program, with the checks that assume a physical configuration.

    Args:
        links: Complex array `[t, (z,) y, x, mu, row, col]`. It is not copied.
        direction_indices: If the user described the order of the links, the index of x, y, (z,) t along the stored
            `mu`. None if the file format defines the order.
        metadata: Keyword arguments of `GaugeField`.
    """
    try:
        if direction_indices is not None:
            validation.check_direction_order(links, direction_indices)
        gauge_field = GaugeField(torch.from_numpy(links), **metadata)
        if direction_indices is not None:
            validation.check_site_order(gauge_field.plane_plaquettes, gauge_field.dims, gauge_field.colours)
    except InputError:
        validation.check_staggered_phases(links)  # They can fail any check above, and are the more specific cause.
        raise
    if gauge_field.plaquette < 0:
        validation.check_staggered_phases(links)
    return gauge_field
