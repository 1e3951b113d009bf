"""The geometry of one shift field: its box, tree, loop, and the links and plaquettes that the shifts touch."""

from functools import cached_property, lru_cache
from itertools import combinations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wilsonzoo.kernels.observables.deformation import WindowTables
from wilsonzoo.schemas.shifts import Margins, ShiftsSpec, Target
from wilsonzoo.shifts.spanning_tree import Box, Indices, Steps, build_loop_steps, grow_tree


def build_box(spec: ShiftsSpec, target: Target) -> Box:
    """Return the box of the shift field of `target`: its window, or the whole periodic lattice."""
    extents = spec.compute_min_extents(target)
    margins = spec.window
    if margins is None:
        return Box(extents, (0,) * len(extents), periodic=True)
    corner = (margins.plane,) * 2 + (margins.normal,) * (len(extents) - 2)
    return Box(tuple(extent + 1 for extent in extents), corner, periodic=False)


class DeformationRegion:
    """The tree, the loop and the plaquettes of one shift field.

    Shifts are `[i, mu, x, y, z(, w)]` over the box: the `delta` of `equations.deformation` for each link, zero outside
    `shiftable`.
    """

    def __init__(self, spec: ShiftsSpec, target: Target) -> None:
        self.box = build_box(spec, target)
        self.size = target.size
        self.tree = grow_tree(self.box, spec.tree, *self.size)
        loop = build_loop_steps(self.box, *self.size)
        self.loop = loop.select_steps(np.roll(np.arange(len(loop.link)), -int(spec.base * len(loop.link))))
        self.on_tree = self._count_links(self.tree.link) > 0
        self.on_loop = self._count_links(loop.link) > 0
        plaquettes = _list_plaquettes(self.box, _select_sites(self.box, self.size, spec.window))
        is_enclosed = self._count_links(plaquettes.ravel()) == 2 * (self.box.dimensions - 1)
        self.shiftable = is_enclosed if spec.window else ~self.on_tree
        plaquettes = plaquettes[self.shiftable[plaquettes].any(1)]
        # P and P⁻¹ have the same action, so two opposite links on the tree can always be U2 and U4.
        plaquettes = np.where(self.on_tree[plaquettes[:, ::2]].all(1, keepdims=True), plaquettes[:, ::-1], plaquettes)
        has_unit_sides = self.on_tree[plaquettes[:, 1::2]].all(1)
        self.plaquettes = plaquettes[np.argsort(has_unit_sides, kind="stable")]
        self._general_count = int((~has_unit_sides).sum())

    def convert_link_mask(self, links: NDArray[np.bool_], prototype: Tensor) -> Tensor:
        """Convert the flat boolean mask `links` to `[mu, x, y, …]`, in the dtype and on the device of `prototype`."""
        return torch.from_numpy(links).view(-1, *self.box.shape).to(prototype)

    @cached_property
    def tables(self) -> WindowTables:
        """The index tables of the kernel, for the required links and the part of the tree that leads to them."""
        box = self.box
        off_tree_links = np.setdiff1d(np.union1d(self.plaquettes, self.loop.link), self.tree.link)
        off_tree_links = off_tree_links[np.argsort(off_tree_links % box.sites, kind="stable")]
        tails = off_tree_links % box.sites
        heads = box.get_site_indices(box.offsets[tails] + box.unit_vectors[off_tree_links // box.sites])
        tree = _prune_tree(self.tree, np.concatenate([tails, heads, self.loop.start]), box.sites)
        site_indices = np.zeros(box.sites, np.int64)
        link_slots = np.zeros(len(self.on_tree), np.int64)
        site_indices[tree.end] = np.arange(1, len(tree.end) + 1)
        link_slots[off_tree_links] = np.arange(1, len(off_tree_links) + 1)

        def build_rows(steps: Steps) -> Indices:
            axes, sites = np.divmod(steps.link, box.sites)
            ends = site_indices[steps.start], site_indices[steps.end]
            return np.column_stack([*ends, axes, steps.backward, box.offsets[sites]])

        def convert_table(table: Indices) -> Tensor:
            return torch.from_numpy(np.ascontiguousarray(table, np.int32))

        return WindowTables(
            tree=convert_table(build_rows(tree)),
            links=convert_table(build_rows(Steps(tails, heads, off_tree_links, np.zeros_like(tails)))),
            plaquettes=convert_table(link_slots[self.plaquettes]),
            loop=convert_table(np.column_stack([link_slots[self.loop.link], self.loop.backward])),
            general_count=self._general_count,
        )

    def _count_links(self, links: Indices) -> Indices:
        """Return how often each link of the box is among `links`."""
        return np.bincount(links, minlength=self.box.dimensions * self.box.sites)


@lru_cache(maxsize=256)
def get_deformation_region(spec: ShiftsSpec, target: Target) -> DeformationRegion:
    """Return the cached `DeformationRegion` of `target`."""
    return DeformationRegion(spec, target)


def _select_sites(box: Box, size: tuple[int, int], window: Margins | None) -> NDArray[np.bool_]:
    """Return the mask of the sites of `box` that belong to `window`, around a loop of this `size`."""
    inside = np.ones(box.sites, bool)
    in_plane, normal = np.split(box.offsets, [2], axis=1)
    depths = np.minimum(in_plane, size - in_plane)
    inward = np.maximum(depths.min(1), 0)
    if window and window.hollow:
        inside &= inward <= window.plane
    if window and window.radius:
        inside &= inward**2 + (np.minimum(depths, 0) ** 2).sum(1) + (normal**2).sum(1) <= window.radius**2
    return inside


def _list_plaquettes(box: Box, inside: NDArray[np.bool_]) -> Indices:
    """Return the links `[plaquette, 4]` of each P = U1 U2 U3† U4† whose four sites are `inside`, in site order."""
    x = np.arange(box.sites)
    is_inside = np.append(inside, False)
    links = []
    is_enclosed = []
    for mu, nu in combinations(range(box.dimensions), 2):
        x_plus_mu = box.get_neighbour_indices(x, mu)
        x_plus_nu = box.get_neighbour_indices(x, nu)
        links.append(np.column_stack([x, x_plus_mu, x_plus_nu, x]) + np.array([mu, nu, mu, nu]) * box.sites)
        is_enclosed.append(
            is_inside[x]
            & is_inside[x_plus_mu]
            & is_inside[x_plus_nu]
            & is_inside[box.get_neighbour_indices(x_plus_mu, nu)]
        )
    return np.asarray(np.stack(links, 1)[np.stack(is_enclosed, 1)])


def _prune_tree(tree: Steps, sites: Indices, site_count: int) -> Steps:
    """Return the steps of `tree` that lead from its root to `sites`, in a box of `site_count` sites."""
    parent = np.full(site_count, tree.start[0])
    is_required = np.zeros(site_count, bool)
    parent[tree.end] = tree.start
    while len(sites):
        is_required[sites] = True
        sites = np.unique(parent[sites][~is_required[parent[sites]]])
    return tree.select_steps(is_required[tree.end])
