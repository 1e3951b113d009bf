"""The network on the gluon fields around a site. It is equivariant under O_h × C, so one evaluation serves all axes.

A field of positive charge conjugation is Hermitian, and one of negative charge conjugation anti-Hermitian.
Both are stored packed, the latter with the phase i.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.compiler.allocator import concatenate_chunks
from wilsonzoo.kernels.gauge.paths import compute_path_sums
from wilsonzoo.kernels.layers.bilinear import apply_bilinear_kernel
from wilsonzoo.kernels.layers.convolution import apply_convolution_kernel
from wilsonzoo.kernels.layers.hermitian import pack_hermitian
from wilsonzoo.kernels.layers.mixing import combine_channels
from wilsonzoo.kernels.layers.norm_clipping import clip_site_norms
from wilsonzoo.lattice.paths import build_straight_line, to_path_sum
from wilsonzoo.lattice.smearing import Link
from wilsonzoo.lines.encoder import FIELD_BOUND
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.lines.symmetry import (
    represent_cubic_fields,
    represent_hops,
    represent_loops,
    represent_products,
    represent_scalars,
)
from wilsonzoo.lines.universal.resolution import compute_reach, resolve_encoder, resolve_hop_length
from wilsonzoo.lines.universal.weights import SCALE_BASIS_SIZE, ConditionalWeights, compute_scale_basis
from wilsonzoo.schemas.universal import (
    Calibration,
    CubicLayer,
    CubicWidth,
    TrunkInputs,
    count_cubic_components,
    count_cubic_fields,
)
from wilsonzoo.symmetry.point_groups import build_cubic_group
from wilsonzoo.symmetry.projector import EquivariantProjector

_WHITENING_REGULATOR = 1e-4
"""Added to the eigenvalues of the inputs' correlation matrix, so that rounding errors are not amplified."""


class TrunkLayer(nn.Module):
    """The weights of one `CubicLayer`. It starts as the identity on the fields that its inputs and outputs share."""

    signs: Tensor
    """The factors that turn the weights of matrix fields into those of their packed forms."""

    def __init__(self, inputs: CubicWidth, spec: CubicLayer) -> None:
        super().__init__()
        group = build_cubic_group()
        self.spec = spec
        fields = represent_cubic_fields(group, inputs)
        terms = fields
        self.factors = None
        if spec.factors:
            factors = represent_cubic_fields(group, spec.factors)
            self.factors = ConditionalWeights(SCALE_BASIS_SIZE, factors, fields)
            terms = represent_products(factors) + fields
        elif spec.kind == "convolution":
            terms = fields + represent_hops(group) * fields
        outputs = represent_cubic_fields(group, spec.width)
        self.mixing = ConditionalWeights(SCALE_BASIS_SIZE, outputs, terms + represent_scalars(group, 1))
        input_labels = list_cubic_labels(inputs)
        for row, label in enumerate(list_cubic_labels(spec.width)):
            if label in input_labels:
                self.mixing.weight.data[0, row, count_cubic_fields(spec.factors) ** 2 + input_labels.index(label)] = 1
        signs = torch.ones(self.mixing.allowed.shape)
        if spec.factors:
            phases = build_phase_table(spec.factors)
            # A product has the factor i to this power. Its packed form takes the real less the imaginary part.
            powers = (phases[:, None] + phases).flatten() - build_phase_table(spec.width)[:, None]
            signs[:, : len(phases) ** 2] = torch.where(powers > 0, -1, 1)
        self.register_buffer("signs", signs, persistent=False)


class _Stage:
    """A `layer` at one `scale`, as it advances through the slabs of one block."""

    def __init__(self, layer: TrunkLayer, scale: float, base_links: Sequence[Link]) -> None:
        basis = compute_scale_basis(scale)
        self._layer = layer
        self._weights = layer.mixing(basis) * layer.signs
        self._factor_weights = None if layer.factors is None else layer.factors(basis)
        self._hop_length = resolve_hop_length(layer.spec, scale)
        self._base_links = base_links
        self._kept: Tensor | None = None

    def join_planes(self, psi: Tensor, region: SpatialSlab, *, keep: bool) -> tuple[Tensor, SpatialSlab]:
        """Return the inputs `psi` on `region`, after the planes that the previous call has kept."""
        plane_count = 2 * self._hop_length
        if self._kept is not None:
            psi, region = region.prepend_planes(psi, self._kept)
        self._kept = region.crop_last_planes(psi, plane_count) if keep and plane_count else None
        return psi, region

    def apply_layer(self, psi: Tensor, region: SpatialSlab, block: SmearedBlock) -> tuple[Tensor, SpatialSlab]:
        """Return the outputs, and the part of `region` on which they are defined."""
        allowed = self._layer.mixing.allowed
        if self._layer.factors is not None and self._factor_weights is not None:
            factors = combine_channels(psi, self._factor_weights, allowed=self._layer.factors.allowed)
            factors = clip_site_norms(factors, limit=FIELD_BOUND)
            return apply_bilinear_kernel(factors, psi, self._weights, allowed=allowed), region
        hop_length = self._hop_length
        narrower = region.add_margin(-hop_length)
        links = block.select_links(self._base_links, region)
        if hop_length > 1:
            hops = tuple(to_path_sum(build_straight_line(axis, hop_length)) for axis in range(3))
            links = compute_path_sums(links, grid=region.grid, sums=hops)
        psi = apply_convolution_kernel(
            psi,
            self._weights,
            links,
            grid=region.grid,
            displacement=(0, 0, 0),
            axes=(0, 1, 2) if hop_length else (),
            hop_length=max(1, hop_length),
            allowed=allowed,
            at=None if narrower == region else narrower.get_indices_in(region),
        )
        return psi, narrower


class CubicTrunk(nn.Module):
    """The first weights refer to whitened inputs, which look alike for every spacing and action."""

    def __init__(self, spec: TrunkInputs) -> None:
        super().__init__()
        group = build_cubic_group()
        self.spec = spec
        loops = represent_loops(group, resolve_encoder(spec, 1).loops[0])
        self.covariance_projector = EquivariantProjector(loops, loops)
        self._input_phases = torch.ones(loops.dimension, dtype=torch.int32)
        self.first = ConditionalWeights(SCALE_BASIS_SIZE, represent_cubic_fields(group, spec.trunk[0].width), loops)
        self.layers = nn.ModuleList(
            TrunkLayer(previous.width, layer) for previous, layer in zip(spec.trunk, spec.trunk[1:], strict=False)
        )

    @torch.no_grad()
    def measure_covariance(self, block: SmearedBlock, slab: SpatialSlab, scale: float) -> tuple[float, ...]:
        """Return `Calibration.covariance`, from ⟨Re tr F_i F_j†⟩ / Nc over the slices of `block` on `slab`."""
        chunks = resolve_encoder(self.spec, scale).iterate_gluon_fields(0, block, slab)
        rows = (chunk[0].transpose(0, 1).flatten(1).double() for chunk in chunks)
        covariance = torch.stack([row @ row.T for row in rows]).sum(0)
        covariance /= slab.grid.sites * len(block.thin) * block.thin.shape[-1]
        return tuple(self.covariance_projector.extract_independent(covariance).tolist())

    def iterate_fields(
        self, block: SmearedBlock, slabs: Sequence[SpatialSlab], calibration: Calibration, layers: Sequence[TrunkLayer]
    ) -> Iterator[Tensor]:
        """Yield the outputs of `layers`, which follow the first layer, packed, on each of the consecutive `slabs`.

        The first slab has a margin, which each convolution narrows by one hop. For the other slabs each convolution
        keeps the last planes of its input, so that every layer computes only planes that it has not yet computed.
        """
        basis = compute_scale_basis(calibration.scale)
        first_weights = self._whiten_weights(self.first(basis), calibration.covariance)
        encoder = resolve_encoder(self.spec, calibration.scale)
        stages = [_Stage(layer, calibration.scale, encoder.base_links) for layer in layers]

        def compute_fields(slab: SpatialSlab, *, is_first: bool, is_last: bool) -> Tensor:
            margin = compute_reach((layer.spec for layer in layers), calibration.scale) - 1
            region = slab.add_margin(margin) if is_first else slab.advance_planes(margin)
            chunks = (
                combine_channels(
                    pack_hermitian(chunk, phases=self._input_phases), first_weights, allowed=self.first.allowed
                )
                for chunk in encoder.iterate_gluon_fields(0, block, region)
            )
            psi = concatenate_chunks(
                (clip_site_norms(chunk, limit=FIELD_BOUND) for chunk in chunks), region.grid.sites, 1
            )
            for stage in stages:
                psi, region = stage.join_planes(psi, region, keep=not is_last)
                psi, region = stage.apply_layer(psi, region, block)
            return psi

        for slab in slabs:
            yield compute_fields(slab, is_first=slab == slabs[0], is_last=slab == slabs[-1])

    def _whiten_weights(self, weights: Tensor, covariance_entries: Sequence[float]) -> Tensor:
        """Return `weights` as they act on the inputs before whitening."""
        if not covariance_entries:
            return weights
        entries = torch.tensor(covariance_entries, dtype=torch.float64, device=weights.device)
        covariance = self.covariance_projector.expand_independent(entries).cpu()
        inverse_norms = covariance.diagonal().clamp(min=1e-30).rsqrt()
        values, vectors = torch.linalg.eigh(inverse_norms[:, None] * covariance * inverse_norms)
        whitening = (vectors * (values.clamp(min=0) + _WHITENING_REGULATOR).rsqrt()) @ vectors.T * inverse_norms
        whitened: Tensor = self.first.projector((weights.double() @ whitening.to(weights.device)).to(weights.dtype))
        return whitened


def build_phase_table(width: CubicWidth) -> Tensor:
    """Return 1 for each field that is anti-Hermitian, and 0 for each that is Hermitian."""
    return torch.tensor([name.endswith("-") for name, _, _ in list_cubic_labels(width)], dtype=torch.int32)


def list_cubic_labels(width: CubicWidth) -> list[tuple[str, int, int]]:
    """Return the representation, copy and component of each field. A triplet has a component for each axis."""
    return [
        (name, copy, component)
        for name, copy_count in width.items()
        for copy in range(copy_count)
        for component in range(count_cubic_components(name))
    ]
