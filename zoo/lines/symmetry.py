"""The representations of a point group on the terms of a network's layers.

With real weights an operator is a real sum of paths between the sources. A group element rotates or reflects each
path. If it exchanges the sources it also reverses the path, which is charge conjugation.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from wilsonzoo.kernels.gauge.paths import PathSteps, PathSum
from wilsonzoo.lattice.paths import reverse_path
from wilsonzoo.schemas.channels import OutputWidth, get_copy_counts
from wilsonzoo.schemas.universal import CubicWidth
from wilsonzoo.symmetry.point_groups import PointGroup, build_cubic_matrices
from wilsonzoo.symmetry.representations import SignedPermutationRepresentation as Representation


def represent_scalars(group: PointGroup, count: int) -> Representation:
    """Return the representation on `count` invariant terms."""
    return Representation.build_trivial(group, count)


def represent_parities(group: PointGroup, parities: Sequence[int]) -> Representation:
    """Return the representation on terms that are multiplied by their `parities` if the sources are exchanged."""
    scalars = represent_scalars(group, len(parities))
    return Representation(group, scalars.image, np.where(group.reverses_paths[:, None], parities, 1))


def represent_fields(group: PointGroup, width: OutputWidth) -> Representation:
    """Return the representation on the fields of a layer of this `width`: by channel, then copy, then component."""
    representation = represent_scalars(group, 0)
    for channel, copy_count in get_copy_counts(width).items():
        assert channel is not None
        irrep = Representation.from_matrices(group, group.irreps[channel])
        representation += represent_scalars(group, copy_count) * irrep
    return representation


def represent_cubic_fields(group: PointGroup, width: CubicWidth) -> Representation:
    """Return the representation of `group`, a subgroup of O_h × C, on the site fields of this `width`."""
    representation = represent_scalars(group, 0)
    for name, copy_count in width.items():
        matrices = build_cubic_matrices(group, name)
        representation += represent_scalars(group, copy_count) * Representation.from_matrices(group, matrices)
    return representation


def represent_products(factors: Representation) -> Representation:
    """Return the representation on the products f_j f_k. Reversing a path reverses the order of its factors."""
    pairs = factors * factors
    first, second = np.divmod(pairs.image, factors.dimension)
    image = np.where(factors.group.reverses_paths[:, None], second * factors.dimension + first, pairs.image)
    return Representation(factors.group, image, pairs.sign)


def represent_positions(group: PointGroup, step_count: int) -> Representation:
    """Return the representation on the sites 0…`step_count` of the line between the sources."""
    positions = np.arange(step_count + 1)
    return Representation.from_permutations(group, np.where(group.reverses_paths[:, None], positions[::-1], positions))


@cache
def represent_hops(group: PointGroup) -> Representation:
    """Return the representation on the steps forward and backward along each axis."""
    axes = Representation.from_matrices(group, group.elements)
    image = 2 * axes.image[:, :, None] + ((axes.sign[:, :, None] < 0) ^ np.arange(2))
    return Representation.from_permutations(group, image.reshape(group.order, -1))


def represent_transverse_hops(group: PointGroup) -> Representation:
    """Return the representation on the steps along the axes 1 and 2, for a `group` that preserves axis 0."""
    return Representation.from_permutations(group, represent_hops(group).image[:, 2:] - 2)


def transform_path(group: PointGroup, steps: PathSteps, element: int) -> PathSteps:
    """Return the image of a closed path, on a link field that has three channels for each smearing level."""
    hops = represent_hops(group).image[element].tolist()
    steps = tuple((channel - hop // 2 + hops[hop] // 2, hops[hop]) for channel, hop in steps)
    return reverse_path(steps) if group.reverses_paths[element] else steps


def represent_loops(group: PointGroup, sums: Sequence[PathSum]) -> Representation:
    """Return the representation on the anti-Hermitian parts of `sums` of closed paths."""
    index_and_sign = {frozenset(steps for _, steps in paths): (index, 1) for index, paths in enumerate(sums)}
    index_and_sign |= {frozenset(map(reverse_path, paths)): (index, -1) for paths, (index, _) in index_and_sign.items()}
    table = np.array(
        [
            [index_and_sign[frozenset(transform_path(group, steps, element) for _, steps in paths)] for paths in sums]
            for element in range(group.order)
        ]
    )
    return Representation(group, table[..., 0], table[..., 1])
