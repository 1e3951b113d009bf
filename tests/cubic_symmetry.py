"""The action of the cubic group and of charge conjugation on a gauge field, and on operators along no axis."""

from itertools import permutations, product

import numpy as np
import torch
from helpers import compute_relative_error

from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.layout import from_lanes
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lattice.geometry import Geometry
from wilsonzoo.schemas.geometry import to_separation

ELEMENTS = [np.diag(signs)[list(order)] for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]


def map_sites(matrices, element, offset):
    """Return f(`element` x + `offset`), for `matrices` f `[…, z, y, x, row, col]` on a cubic lattice."""
    extent = matrices.shape[-3]
    x, y, z = (np.tensordot(element, np.indices((extent,) * 3)[::-1], 1) + np.reshape(offset, (3, 1, 1, 1))) % extent
    return matrices[..., z, y, x, :, :]


def transform_field(field, element, conjugates):
    """Return the field whose link from x along μ is that of `field` from `element` x along `element` μ."""
    U = field.links.unbind(-3)
    links = []
    for image in element.T:
        link = map_sites(U[abs(image).argmax()], element, np.minimum(image, 0))
        links.append(link if image.sum() > 0 else link.mH)
    links = torch.stack([*links, map_sites(U[3], element, [0, 0, 0])], -3)
    return GaugeField((links.conj() if conjugates else links).resolve_conj().contiguous())


def compute_operators(model, field, displacement):
    """Return the operators as `[operator, t, z, y, x, row, col]`."""
    [block] = model.smear_blocks(model.prepare_slices(field), range(3))
    slab = SpatialSlab(field.grid)
    [block] = model.operators.iterate_features(block, [slab])
    if any(displacement):
        phi = model.operators.prepare_orbits(block, slab, [to_separation(displacement)])(displacement)
    else:
        phi = model.operators.prepare_operators(0, block, slab)(Geometry.along_axis(0, 0, 3))
    return from_lanes(phi)[: field.dims[-1]].movedim(2, 0).unflatten(2, field.grid.extents)


def compute_characters(model, field, displacement, element, conjugates, multiplets):
    """Return the character of each slice of operators in `multiplets`, which must transform among themselves."""
    phi = map_sites(compute_operators(model, field, displacement), element, -conjugates * np.array(displacement))
    phi = (phi.mT if conjugates else phi).flatten(1)
    transformed = compute_operators(model, transform_field(field, element, conjugates), displacement).flatten(1)
    characters = []
    for indices in multiplets:
        assert phi[indices].abs().max() > 1e-5
        D = torch.linalg.lstsq(phi[indices].T, transformed[indices].T).solution.T
        assert compute_relative_error(D @ phi[indices], transformed[indices]) < 1e-3
        characters.append(D.trace().real.item())
    return characters
