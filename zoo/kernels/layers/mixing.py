"""Kernels for `mix_channels`: weighted sums of the channels of a field, and their gradient.

Each layer builds its *terms* at a site and then mixes them. A CPU does both in one kernel, while the terms are in its
cache. A GPU stores the terms of many sites, and then calls `mix_fields` and `overlaps`.
"""

import torch
from torch import Tensor

from wilsonzoo.equations.interpolators import mix_channels
from wilsonzoo.kernels.compiler.allocator import allocate_field
from wilsonzoo.kernels.compiler.launch import Kernel, uses_fused_kernels
from wilsonzoo.kernels.compiler.tracing import Value, parallel_range, serial_range
from wilsonzoo.kernels.compiler.views import Field, ScalarArray, WeightArray, WorkerArray, to_weight_array
from wilsonzoo.kernels.compiler.workspace import allocate_sums, reduce_sums
from wilsonzoo.kernels.layers.tiles import (
    WeightTile,
    add_overlaps,
    count_mixed_entries,
    mix_entries,
    mix_terms,
    pack_weights,
)
from wilsonzoo.kernels.layers.weight_groups import get_gradient_mask, get_group_table
from wilsonzoo.kernels.layout import ceil_div, from_lanes, to_lanes
from wilsonzoo.kernels.operator import Operator, disable_tf32

_MAX_GPU_TILE_SIZE = 9


@Kernel
def _mix_sparse(
    site: Value, weights: WeightArray, group_table: ScalarArray, terms: Field, out: Field, *, add: bool
) -> None:
    mix_terms(weights, group_table, terms.get_view(site), out.get_view(site), add=add)


@Kernel
def _mix_dense(site: Value, weights: WeightArray, terms: Field, out: Field, *, add: bool, tile_size: int) -> None:
    output_count, term_count = weights.shape
    pass_count = out.entry_count // count_mixed_entries(*out.item_shape[:2])
    for part in parallel_range((output_count + (tile_size - 1)) // tile_size * pass_count):
        outputs = [part // pass_count * tile_size + i for i in range(tile_size)]
        # An incomplete tile is padded with the last output.
        outputs = [i.where(i < output_count, output_count - 1) for i in outputs]
        tile = WeightTile(weights, outputs, serial_range(term_count))
        mix_entries(tile, terms.get_view(site), out.get_view(site), part % pass_count, add=add)


def mix_fields(weights: Tensor, terms: Tensor, out: Tensor, *, add: bool = False) -> None:
    """Compute out_i = Σ_k weights_ik terms_k at each site of `out`. With `add`, accumulate into `out`.

    `terms` and `out` are `[site, channel, …]`. If `weights` has more columns than `terms` has channels, k continues
    into the following sites.
    """
    if uses_fused_kernels(terms):
        _mix_sparse(len(out), *pack_weights(weights), terms, out, grain_size=64, add=add)
        return
    tile_count = ceil_div(len(weights), _MAX_GPU_TILE_SIZE)
    tile_size = _MAX_GPU_TILE_SIZE if tile_count * (_MAX_GPU_TILE_SIZE - 1) < len(weights) else _MAX_GPU_TILE_SIZE - 1
    parts = tile_count * out.shape[2:4].numel() // count_mixed_entries(*out.shape[2:4])
    _mix_dense(len(out), to_weight_array(weights), terms, out, parts=parts, add=add, tile_size=tile_size)


@Kernel
def _sum_overlaps(site: Value, left: Field, right: Field, group_table: ScalarArray, sums: WorkerArray) -> None:
    add_overlaps(left.get_view(site), right.get_view(site), group_table, sums)


def compute_channel_overlaps(left: Tensor, right: Tensor, dtype: torch.dtype, mask: Tensor) -> Tensor:
    """Return `[i, k]`: Σ tr(left_i right_k†) over the sites of `left` and all lanes. A real `dtype` selects Re.

    `left` and `right` are `[site, channel, …]`. Entries where `mask` is False may be left zero. If `mask` has more
    columns than `right` has channels, k continues into the following sites.
    """
    if uses_fused_kernels(left):
        sums = allocate_sums(left, len(left), *mask.shape, dtype=dtype)
        _sum_overlaps(len(left), left, right, get_group_table(mask), sums, grain_size=64)
        return reduce_sums(sums)
    if dtype.is_complex:  # Im tr(A B†) = Re tr(−i A B†).
        left = torch.cat([left, torch.stack([left[..., 1, :], -left[..., 0, :]], -2)], 1)
    left = left.flatten(2)
    right = right.flatten(2)
    windows = right.as_strided((len(left), mask.shape[1], right.shape[2]), right.stride())
    with disable_tf32():
        real_traces = torch.bmm(left, windows.mT).sum(0)
    return torch.complex(*real_traces.chunk(2)) if dtype.is_complex else real_traces


def check_term_count(weights: Tensor, term_count: int) -> None:
    """Raise `ValueError` unless `weights` has `term_count` columns."""
    if weights.shape[1] != term_count:
        raise ValueError(f"expected weights for {term_count} terms per output, got {weights.shape[1]}")


def _compute_reference(psi: Tensor, weights: Tensor, /, *, allowed: Tensor | None = None) -> Tensor:
    return to_lanes(mix_channels(weights, from_lanes(psi)))


def _run_forward(psi: Tensor, weights: Tensor, /, *, allowed: Tensor | None = None) -> Tensor:
    check_term_count(weights, psi.shape[2])
    out = allocate_field(psi, len(weights))
    mix_fields(weights, psi.flatten(0, 1), out.flatten(0, 1))
    return out


def _run_backward(
    gradient: Tensor, psi: Tensor, weights: Tensor, allowed: Tensor | None = None
) -> tuple[Tensor | None, Tensor]:
    d_psi = _run_forward(gradient, weights.mH) if psi.requires_grad else None
    d_weights = compute_channel_overlaps(
        gradient.flatten(0, 1), psi.flatten(0, 1), weights.dtype, get_gradient_mask(weights, allowed)
    )
    return d_psi, d_weights


combine_channels = Operator(_compute_reference, _run_forward, _run_backward, differentiable_count=2)
"""Return the lane field ψ'_i = Σ_j w_ij ψ_j. The weights outside the mask `allowed` need no gradient."""
