"""From the trunk's fields to the operators of any r: an insertion along the line, then one bilinear layer."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wilsonzoo.kernels.layers.bilinear import apply_bilinear_kernel
from wilsonzoo.kernels.layers.insertion import insert_fields
from wilsonzoo.kernels.layers.line_head import HeadWeights
from wilsonzoo.kernels.layers.product import multiply_by_line
from wilsonzoo.lines.layers import WilsonLine
from wilsonzoo.lines.symmetry import (
    represent_cubic_fields,
    represent_fields,
    represent_parities,
    represent_products,
    represent_scalars,
)
from wilsonzoo.lines.universal.resolution import resolve_encoder
from wilsonzoo.lines.universal.trunk import build_phase_table, list_cubic_labels
from wilsonzoo.lines.universal.weights import (
    GROUND_STATE_GAIN,
    HEAD_BASIS_SIZE,
    PROFILE_PARITIES,
    ConditionalWeights,
    compute_head_basis,
    compute_profiles,
)
from wilsonzoo.schemas.channels import GROUND_CHANNEL, Channel, count_fields, list_field_labels
from wilsonzoo.schemas.lines import Layer
from wilsonzoo.schemas.universal import UniversalInputs
from wilsonzoo.symmetry.point_groups import build_d4h


class MaskedHeadWeights(NamedTuple):
    """The weights for one r, and the masks of those start and product weights that the symmetry allows."""

    weights: HeadWeights
    allowed_starts: Tensor
    allowed_products: Tensor


class ConditionalHead(nn.Module):
    """The weights are those for a line along x. For another axis, the trunk's triplets are rotated cyclically."""

    def __init__(self, inputs: UniversalInputs, layer: Layer) -> None:
        super().__init__()
        assert layer.factors
        group = build_d4h()
        hidden = represent_fields(group, inputs.width)
        factors = represent_fields(group, layer.factors)
        even = represent_scalars(group, 1)
        profiles = represent_parities(group, PROFILE_PARITIES)
        trunk_fields = represent_cubic_fields(group, inputs.trunk[-1].width)
        self.insertion = ConditionalWeights(HEAD_BASIS_SIZE, hidden, profiles, trunk_fields)
        self.start = ConditionalWeights(
            HEAD_BASIS_SIZE, hidden, resolve_encoder(inputs, 1).represent_start_paths(group)
        )
        self.factors = ConditionalWeights(HEAD_BASIS_SIZE, factors, hidden)
        terms = represent_products(factors) + hidden + even
        self.output = ConditionalWeights(HEAD_BASIS_SIZE, represent_fields(group, layer.width), terms)
        self._hidden_labels = list_field_labels(inputs.width)
        self._output_labels = list_field_labels(layer.width)
        self._product_count = count_fields(layer.factors) ** 2
        trunk_labels = list_cubic_labels(inputs.trunk[-1].width)
        self.trunk_phases = build_phase_table(inputs.trunk[-1].width)
        rotated_labels = (
            [
                (name, copy, 0 if name.startswith("A") else (component - axis) % 3)
                for name, copy, component in trunk_labels
            ]
            for axis in range(3)
        )
        self.rotated_fields = [torch.tensor(list(map(trunk_labels.index, labels))) for labels in rotated_labels]
        """For each axis of a line, the index in the weights of each of the trunk's fields."""
        for row, label in enumerate(self._output_labels):
            if label in self._hidden_labels:
                self.output.weight.data[0, row, self._product_count + self._hidden_labels.index(label)] = 1

    def forward(
        self, fields: Tensor, start_fields: Tensor, line: WilsonLine, scale: float, channels: Collection[Channel]
    ) -> Tensor:
        """Return the operators of `channels` along `line`."""
        axis = line.geometry.axis
        r = line.geometry.step_count
        weights, allowed_starts, allowed_products = self.compute_weights(r, scale, channels)
        field_order = self.rotated_fields[axis]
        hidden = insert_fields(
            torch.cat([weights.line[..., field_order].flatten(1), weights.start], 1),
            fields,
            start_fields,
            line.links,
            grid=line.grid,
            axis=axis,
            r=r,
            phases=self.trunk_phases,
            allowed=torch.cat([weights.allowed_fields[:, field_order].repeat(1, r + 1), allowed_starts], 1),
        )
        output_count, factor_count, _ = weights.products.shape
        factors, psi = hidden.split([factor_count, output_count], 2)
        linear = torch.eye(output_count, output_count + 1)
        psi = apply_bilinear_kernel(
            factors,
            psi,
            torch.cat([weights.products.flatten(1), linear.to(weights.products)], 1),
            allowed=torch.cat([allowed_products, torch.zeros_like(linear, dtype=torch.bool)], 1),
        )
        return multiply_by_line(psi, line.S)

    def compute_weights(self, r: int, scale: float, channels: Collection[Channel]) -> MaskedHeadWeights:
        """Return the weights for a line along x, with the hidden fields' linear maps folded into the insertion."""
        basis = compute_head_basis(r, scale)
        rows = [index for index, label in enumerate(self._output_labels) if label[0] in channels]
        sizes = [self._product_count, len(self._hidden_labels), 1]
        products, linear, bias = self._compute_output_weights(basis)[rows].split(sizes, 1)
        allowed_products, allowed_linear, allowed_bias = self.output.allowed[rows].split(sizes, 1)
        # In float64, since a program may have set float32 matrix products to TF32.
        mixing = torch.cat([self.factors(basis), linear]).double()
        allowed_mixing = torch.cat([self.factors.allowed, allowed_linear])[:, :, None]
        shape = (len(self._hidden_labels), len(PROFILE_PARITIES), -1)
        by_profile = (mixing @ self.insertion(basis).double()).view(len(mixing), *shape[1:])
        positions = torch.arange(r + 1, dtype=torch.float64)
        by_position = compute_profiles(positions, r, scale).T.to(mixing.device) @ by_profile
        start = mixing @ self.start(basis).double()
        bias_padding = (start.shape[1] - 1, 0, len(mixing) - len(rows), 0)
        weights = HeadWeights(
            line=by_position.to(products.dtype),
            start=start.to(products.dtype) + nn.functional.pad(bias, bias_padding),
            products=torch.unflatten(products, 1, (len(mixing) - len(rows), -1)),
            allowed_fields=(allowed_mixing & self.insertion.allowed.view(shape).any(1)).any(1),
        )
        allowed_starts = (allowed_mixing & self.start.allowed).any(1) | nn.functional.pad(allowed_bias, bias_padding)
        return MaskedHeadWeights(weights, allowed_starts, allowed_products)

    def _compute_output_weights(self, basis: list[float]) -> Tensor:
        weights: Tensor = self.output(basis)
        if self._output_labels[0][0] != GROUND_CHANNEL:
            return weights
        ground_row = GROUND_STATE_GAIN * weights[:1]
        ground_row[0, -1] += 1
        return torch.cat([ground_row, weights[1:]])
