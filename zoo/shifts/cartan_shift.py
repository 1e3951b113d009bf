"""Equivalent forms of one shift field on a periodic lattice.

The complexified gauge transformation exp(−h(x) σ3) changes the shifts but not Q. It relates the paper's form, in
which the tree's links have no shifts and so strings of them cross the whole lattice, to a form that is local.
"""

import numpy as np
import torch
from torch import Tensor

from wilsonzoo.shifts.region import DeformationRegion


def transform_shifts(shifts: Tensor, h: Tensor) -> Tensor:
    """Return Δ_1 + h(x) − h(x + μ) and Δ_2 + h(x) + h(x + μ), for `shifts` `[i, mu, x, y, z]` and `h` `[x, y, z]`."""
    shifted_h = torch.stack([h.roll(-1, axis) for axis in range(3)])
    return shifts + torch.stack([h - shifted_h, h + shifted_h])


def convert_to_tree_gauge(shifts: Tensor, region: DeformationRegion) -> Tensor:
    """Return `shifts` in the paper's form, which is zero on the tree of `region`.

    h is the sum of Δ_1 along the tree. Δ_2 has no effect on a unit link.
    """
    tree = region.tree
    root = tree.start[0]
    parent = np.full(region.box.sites, root)
    link = np.zeros(region.box.sites, np.int64)
    sign = np.zeros(region.box.sites, np.int64)
    parent[tree.end] = tree.start
    link[tree.end] = tree.link
    sign[tree.end] = 1 - 2 * tree.backward
    h = shifts[0].flatten().index_select(0, torch.from_numpy(link).to(shifts.device)) * shifts.new_tensor(sign)
    while (parent != root).any():  # Pointer jumping: each iteration doubles the length of the summed path.
        h = h + h.index_select(0, torch.from_numpy(parent).to(h.device))
        parent = parent[parent]
    return transform_shifts(shifts, h.view(region.box.shape)) * region.convert_link_mask(~region.on_tree, shifts)


def convert_to_local_gauge(shifts: Tensor, region: DeformationRegion) -> Tensor:
    """Return `shifts` in the local form: at each site, the shifts on the ends of the off-tree links sum to zero."""
    off_tree = region.convert_link_mask(~region.on_tree, shifts)

    def sum_at_sites(tails: Tensor, heads: Tensor) -> Tensor:
        return torch.stack([tails[axis] + heads[axis].roll(1, axis) for axis in range(3)]).sum(0)

    total = sum_at_sites((shifts[0] + shifts[1]) / 2 * off_tree, (shifts[1] - shifts[0]) / 2 * off_tree)
    local = transform_shifts(shifts, -total / sum_at_sites(off_tree, off_tree).clamp(min=1))
    return torch.stack([local[0], local[1] * off_tree])
