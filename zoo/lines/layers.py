"""The weights of the hidden layers. Their formulas are in `wilsonzoo.equations.interpolators`.

The paper's elements φ(x) transform like the straight line S(x). The layers carry ψ = φ S† instead, which transforms
at x alone: the bias term is then the unit matrix, and φ_j S† φ_k is the plain product ψ_j ψ_k.
Each layer has one matrix of weights `[output, term]`, whose last column is −b, and starts as the identity map.
With a point `group` the widths name channels, and the weights are projected onto equivariant maps.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.gauge.paths import compute_path_sums
from wilsonzoo.kernels.layers.bilinear import apply_bilinear_kernel
from wilsonzoo.kernels.layers.convolution import apply_convolution_kernel
from wilsonzoo.kernels.layers.mixing import combine_channels
from wilsonzoo.lattice.geometry import Geometry
from wilsonzoo.lattice.paths import to_path_sum
from wilsonzoo.lines.symmetry import represent_fields, represent_hops, represent_products, represent_scalars
from wilsonzoo.schemas.channels import OutputWidth, count_fields, list_field_labels
from wilsonzoo.schemas.lines import Layer
from wilsonzoo.symmetry.point_groups import PointGroup
from wilsonzoo.symmetry.projector import EquivariantProjector
from wilsonzoo.symmetry.representations import SignedPermutationRepresentation


@dataclass(frozen=True)
class WilsonLine:
    """The line S along the reference path of `geometry`, and the links that it consists of, as lane fields."""

    S: Tensor
    links: Tensor
    grid: Grid
    geometry: Geometry


def compute_wilson_line(links: Tensor, grid: Grid, geometry: Geometry) -> WilsonLine:
    """Return the line along the reference path of `geometry`, from a lane field of spatial `links` on `grid`."""
    S = compute_path_sums(links, grid=grid, sums=(to_path_sum(geometry.reference_path),))
    return WilsonLine(S, links, grid, geometry)


class EquivariantLinear(nn.Module):
    """Weights from `term_count` terms to `outputs`. `terms` is their representation, or None without a symmetry."""

    def __init__(
        self, outputs: OutputWidth, term_count: int, dtype: torch.dtype, terms: SignedPermutationRepresentation | None
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(count_fields(outputs), term_count, dtype=dtype))
        projector = EquivariantProjector(represent_fields(terms.group, outputs), terms) if terms else None
        self.projector = projector or nn.Identity()
        self.allowed = projector.allowed if projector else None

    def project_weights(self) -> Tensor:
        """Return the weights `[output, term]`, projected onto the equivariant maps if there is a symmetry."""
        weights: Tensor = self.projector(self.weight)
        return weights

    def _set_identity(self, inputs: OutputWidth, outputs: OutputWidth, first_column: int) -> None:
        """Make each output equal to the input with the same label. The inputs are the terms from `first_column` on."""
        input_labels = list_field_labels(inputs)
        for row, label in enumerate(list_field_labels(outputs)):
            if label in input_labels:
                self.weight.data[row, first_column + input_labels.index(label)] = 1


class Convolution(EquivariantLinear):
    """The weights of `apply_convolution_layer`, with steps along the first `dimensions` axes of `Geometry.frame`.

    With `dimensions` = 0 only μ = 0 is left, which is `apply_linear_layer`.
    """

    def __init__(
        self, inputs: OutputWidth, outputs: OutputWidth, dimensions: int, dtype: torch.dtype, group: PointGroup | None
    ) -> None:
        terms = None
        if group:
            steps = represent_scalars(group, 1)
            if dimensions:
                steps += represent_hops(group)
            terms = steps * represent_fields(group, inputs) + represent_scalars(group, 1)
        super().__init__(outputs, (2 * dimensions + 1) * count_fields(inputs) + 1, dtype, terms)
        self.dimensions = dimensions
        self._set_identity(inputs, outputs, 0)

    def forward(self, psi: Tensor, line: WilsonLine, at: Tensor | None = None) -> Tensor:
        return apply_convolution_kernel(
            psi,
            self.project_weights(),
            line.links,
            line.S,
            grid=line.grid,
            displacement=line.geometry.displacement,
            axes=line.geometry.frame[: self.dimensions],
            allowed=self.allowed,
            at=at,
        )


class Bilinear(EquivariantLinear):
    """The weights of `apply_bilinear_layer`.

    With `factors`, that many linear combinations of the inputs are multiplied instead of the inputs, so that the
    cost of a wide layer is not quadratic in its width.
    """

    def __init__(
        self,
        inputs: OutputWidth,
        outputs: OutputWidth,
        factors: OutputWidth | None,
        dtype: torch.dtype,
        group: PointGroup | None,
    ) -> None:
        fields = None
        terms = None
        if group:
            fields = represent_fields(group, inputs)
            products = represent_products(represent_fields(group, factors or inputs))
            terms = products + fields + represent_scalars(group, 1)
        product_count = count_fields(factors or inputs) ** 2
        super().__init__(outputs, product_count + count_fields(inputs) + 1, dtype, terms)
        self.factors = EquivariantLinear(factors, count_fields(inputs), dtype, fields) if factors else None
        self._set_identity(inputs, outputs, product_count)

    def forward(self, psi: Tensor, line: WilsonLine) -> Tensor:
        factors = psi
        if self.factors is not None:
            factors = combine_channels(psi, self.factors.project_weights(), allowed=self.factors.allowed)
        return apply_bilinear_kernel(factors, psi, self.project_weights(), allowed=self.allowed)


def build_layers(
    inputs: OutputWidth, specs: Iterable[Layer], dimensions: int, dtype: torch.dtype, group: PointGroup | None
) -> nn.ModuleList:
    """Return one module for each of `specs`. The first takes fields of the width `inputs`."""
    layers = nn.ModuleList()
    for spec in specs:
        if spec.kind == "bilinear":
            layers.append(Bilinear(inputs, spec.width, spec.factors, dtype, group))
        else:
            layers.append(
                Convolution(inputs, spec.width, dimensions if spec.kind == "convolution" else 0, dtype, group)
            )
        inputs = spec.width
    return layers
