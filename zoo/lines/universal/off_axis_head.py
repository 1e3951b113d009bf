"""The weights from the trunk's fields to the operators of any vector: an insertion, then one bilinear layer.

They are polynomials in the direction n of the vector, equivariant under O_h × C, where C reverses n. So each operator
has the symmetry of its own separation, whichever point group that has. A Π field is the transverse part of a vector.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wilsonzoo.grid import Displacement
from wilsonzoo.lattice.geometry import build_normals
from wilsonzoo.lines.symmetry import (
    represent_cubic_fields,
    represent_hops,
    represent_parities,
    represent_products,
    represent_scalars,
)
from wilsonzoo.lines.universal.trunk import build_phase_table
from wilsonzoo.lines.universal.weights import (
    GROUND_STATE_GAIN,
    HEAD_BASIS_SIZE,
    PROFILE_PARITIES,
    ConditionalWeights,
    compute_head_basis,
    compute_profiles,
)
from wilsonzoo.schemas.channels import GROUND_CHANNEL, Channel, count_components, list_field_labels
from wilsonzoo.schemas.geometry import OFF_AXIS_CHANNELS
from wilsonzoo.schemas.universal import OFF_AXIS_REPRESENTATIONS, CubicWidth, UniversalInputs
from wilsonzoo.symmetry.point_groups import build_cubic_group
from wilsonzoo.symmetry.representations import SignedPermutationRepresentation as Representation

# The constants and functions below are part of every stored head: changing one changes its results.

_BASIS_SIZE = HEAD_BASIS_SIZE + 2
_DIRECTION_TERMS: CubicWidth = {"A1++": 1, "T1--": 1, "P++": 1, "T2++": 1}
_DEVIATION_TERMS: CubicWidth = {"T1-+": 1, "T1--": 1, "T1+-": 1}
_END_PROFILES = [4, 5]
"""The profiles that select the two sources, and so are no densities along the path."""
_DEVIATION_PROFILES = [0, *_END_PROFILES]


class OffAxisWeights(NamedTuple):
    """The weights for one displacement. The rows of `path` and `start` are the factors, and then the outputs."""

    path: Tensor
    """`[row, position, field]`."""
    start: Tensor
    """`[row, start path]`."""
    products: Tensor
    """`[output, j, k]`."""


class OffAxisHead(nn.Module):
    """The start paths are the lines of other levels, the staples of each depth to six sides, and the empty path."""

    def __init__(self, inputs: UniversalInputs, width: Mapping[Channel, int]) -> None:
        """`width` is that of the operators along an axis."""
        super().__init__()
        assert inputs.off_axis_factors
        group = build_cubic_group()
        self._factor_width = inputs.off_axis_factors
        self._output_width = {channel: count for channel, count in width.items() if channel in OFF_AXIS_CHANNELS}
        factors, outputs = map(_represent_cartesian_fields, (self._factor_width, self._output_width))
        hidden = factors + outputs
        trunk_fields, directions, deviations = (
            represent_cubic_fields(group, terms)
            for terms in (inputs.trunk[-1].width, _DIRECTION_TERMS, _DEVIATION_TERMS)
        )
        profiles = represent_parities(group, PROFILE_PARITIES)
        deviation_profiles = represent_parities(group, [PROFILE_PARITIES[index] for index in _DEVIATION_PROFILES])
        staples = represent_scalars(group, len(inputs.staples)) * represent_hops(group)
        start_paths = represent_scalars(group, len(inputs.lines)) + staples + represent_scalars(group, 1)
        self.insertion = ConditionalWeights(_BASIS_SIZE, hidden, directions, profiles, trunk_fields)
        self.deviation = ConditionalWeights(_BASIS_SIZE, hidden, deviations, deviation_profiles, trunk_fields)
        self.start = ConditionalWeights(_BASIS_SIZE, hidden, directions, start_paths)
        self.products = ConditionalWeights(_BASIS_SIZE, outputs, directions, represent_products(factors))
        self.trunk_phases = build_phase_table(inputs.trunk[-1].width)

    def compute_weights(
        self, segments: Sequence[Displacement], scale: float, channels: Collection[str]
    ) -> OffAxisWeights:
        """Return the weights of `channels` for the path of `segments`."""
        steps = torch.tensor(segments, dtype=torch.float64)
        displacement = tuple(map(sum, zip(*segments, strict=True)))
        length = math.hypot(*displacement)
        step_excess = 2 * (length / len(segments) - 1.2)
        basis = [*compute_head_basis(length, scale), step_excess, step_excess * math.log(scale)]
        directions, profiles, deviations = _describe_path(steps, length, scale)

        def evaluate_weights(weights: ConditionalWeights, subscripts: str, *terms: Tensor) -> Tensor:
            # In float64, since a program may have set float32 matrix products to TF32.
            values = weights(basis).view(weights.weight.shape[1:]).double()
            return torch.einsum(subscripts, values, *(term.to(values.device) for term in terms))

        path = evaluate_weights(self.insertion, "igkp,g,kl->ilp", directions, profiles)
        path = path + evaluate_weights(self.deviation, "igkp,lg,kl->ilp", deviations, profiles[_DEVIATION_PROFILES])
        start, products = (
            evaluate_weights(weights, "igq,g->iq", directions) for weights in (self.start, self.products)
        )
        normals = build_normals(displacement)
        factor_rows = _build_projection(self._factor_width, normals).to(path.device)
        selected = [channel in channels for channel, _, _ in list_field_labels(self._output_width)]
        output_rows = _build_projection(self._output_width, normals)[selected].to(path.device)
        bias = path.new_zeros(len(factor_rows) + len(output_rows), start.shape[1])
        if GROUND_CHANNEL in channels:
            output_rows[0] *= GROUND_STATE_GAIN
            bias[len(factor_rows), -1] = 1
        rows = torch.block_diag(factor_rows, output_rows)
        weights = (
            torch.tensordot(rows, path, 1),
            rows @ start + bias,
            factor_rows @ torch.unflatten(output_rows @ products, 1, (factor_rows.shape[1], -1)) @ factor_rows.T,
        )
        return OffAxisWeights(*(tensor.to(self.start.weight.dtype) for tensor in weights))


def _describe_path(steps: Tensor, length: float, scale: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return the direction's terms, the profiles `[profile, position]`, and the deviations `[position, term]`.

    Those are a site's offset from the straight line, the transverse part of the path's tangent, and their product.
    """
    n = steps.sum(0) / length
    directions = torch.cat([n.new_ones(1), 1.7 * n, 3 * n**2 - 1, 3 * n.roll(1) * n.roll(2)])
    sites = nn.functional.pad(steps.cumsum(0), (0, 0, 1, 0))
    extended_steps = torch.cat([n[None], steps, n[None]])
    tangents = (extended_steps[1:] + extended_steps[:-1]) / 2
    profiles = compute_profiles(sites @ n, length, scale)
    densities = profiles * (tangents @ n)
    densities[_END_PROFILES] = profiles[_END_PROFILES]
    offsets, slopes = (vectors - torch.outer(vectors @ n, n) for vectors in (sites, tangents))
    return directions, densities, 2 * torch.cat([offsets, slopes, torch.linalg.cross(offsets, tangents)], 1)


def _represent_cartesian_fields(width: Mapping[Channel, int]) -> Representation:
    cubic_width = {OFF_AXIS_REPRESENTATIONS[channel]: count for channel, count in width.items()}
    return represent_cubic_fields(build_cubic_group(), cubic_width)


def _build_projection(width: Mapping[Channel, int], normals: Tensor) -> Tensor:
    """Return the matrix from Cartesian fields to those of `width`, whose doublets have components along `normals`."""
    blocks = (normals if count_components(channel) > 1 else normals.new_ones(1, 1) for channel in width)
    repeated = (block for block, count in zip(blocks, width.values(), strict=True) for _ in range(count))
    projection: Tensor = torch.block_diag(*repeated)
    return projection
