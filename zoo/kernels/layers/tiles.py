"""Register-tiled inner loops at one site: weighted sums of colour matrices, and the traces that are their gradient.

These loops dominate the run time of a network.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wilsonzoo.kernels.compiler.algebra import Complex, Matrix
from wilsonzoo.kernels.compiler.cpu import has_avx512
from wilsonzoo.kernels.compiler.tracing import (
    Value,
    Variable,
    get_lane_count,
    get_thread_lane,
    make_constant,
    serial_range,
)
from wilsonzoo.kernels.compiler.views import Field, ScalarArray, View, WeightArray, WorkerArray, to_weight_array
from wilsonzoo.kernels.layers.hermitian import count_components
from wilsonzoo.kernels.layers.weight_groups import WeightGroup, get_group_table, iterate_groups

type WeightedTerms = Iterator[tuple[Value, list[Value]]]

_ENTRY_TILE_SIZES = (9, 4, 2, 1)
"""The numbers of outputs that `_mix_complex_entry` accumulates at once."""


class WeightTile(NamedTuple):
    """A submatrix of `weights` `[output, term]`. `terms` emits a loop, and can be iterated only once."""

    weights: WeightArray
    outputs: list[Value]
    terms: Iterable[Value]


def _get_tile_size() -> int:
    """Return the CPU's tile size. The registers hold 32 values of 16 lanes with AVX-512, and 8 with AVX2 or NEON."""
    return 4 if has_avx512() else 1


def _count_accumulators() -> int:
    """Return how many sums fit in the registers beside their operands."""
    return 24 if has_avx512() or get_thread_lane() is not None else 96 // get_lane_count()


def _iterate_tiles(count: Value, sizes: Iterable[int]) -> Iterator[tuple[Value, int]]:
    """Yield (start, size) of tiles that cover `range(count)`: as many of each of the descending `sizes` as fit."""
    start = count * 0
    for size in sizes:
        stop = count - (count - start) % size
        for tile_start in serial_range(stop, start=start, step=size):
            yield tile_start, size
        start = stop


def _list_halvings(size: int) -> list[int]:
    return [size >> shift for shift in range(size.bit_length())]


def mix_components(
    outputs: Sequence[Value],
    iterate_terms: Callable[[], WeightedTerms],
    terms: View[Any],
    out: View[Any],
    component_count: int,
    *,
    add: bool = False,
) -> None:
    """Compute `component_count` real components of out_i = Σ_k w_ik terms_k. With `add`, accumulate into `out`.

    `iterate_terms` emits a loop over k, with the real weight of each of `outputs`.
    """
    max_width = max(1, _count_accumulators() // len(outputs))
    width = max(width for width in range(1, max_width + 1) if component_count % width == 0)
    zero = make_constant(0).broadcast_to_lanes()
    for first_component in serial_range(component_count, step=width):
        offsets = [(first_component + offset) * get_lane_count() for offset in range(width)]
        sums = Variable([[out.get_view(i).load_lanes(offset) if add else zero for offset in offsets] for i in outputs])
        for k, weights in iterate_terms():
            components = [terms.get_view(k).load_lanes(offset) for offset in offsets]
            sums.value = [
                [total + component * weight for total, component in zip(totals, components, strict=True)]
                for totals, weight in zip(sums.value, weights, strict=True)
            ]
        for i, totals in zip(outputs, sums.value, strict=True):
            for offset, total in zip(offsets, totals, strict=True):
                out.get_view(i).store_lanes(offset, total)


def count_mixed_entries(row_count: int, column_count: int) -> int:
    """Return how many entries `mix_entries` takes at once: a matrix row, or one of a packed field."""
    return column_count if row_count > 1 else 1


def mix_entries(tile: WeightTile, terms: Field, out: Field, part: Value, /, *, add: bool) -> None:
    """Compute out_i = Σ_k w_ik terms_k within `tile`, for the `part`-th run of `count_mixed_entries` entries.

    With `add`, accumulate into `out`.
    """
    width = count_mixed_entries(*out.item_shape[:2])
    entries = [part * width + offset for offset in range(width)]
    zero = Matrix.from_scalar(0, 1).rows[0][0]
    sums = Variable([[out.get_view(i).load_entry(entry) if add else zero for entry in entries] for i in tile.outputs])
    for k in tile.terms:
        term = [terms.get_view(k).load_entry(entry) for entry in entries]
        weights = [tile.weights[i, k] for i in tile.outputs]
        sums.value = [
            [total.add_product(value, weight) for total, value in zip(totals, term, strict=True)]
            for totals, weight in zip(sums.value, weights, strict=True)
        ]
    for i, totals in zip(tile.outputs, sums.value, strict=True):
        for entry, total in zip(entries, totals, strict=True):
            out.get_view(i).store_entry(entry, total)


def _mix_complex_entry(tile: WeightTile, terms: Field, out: Field, entry: Value, /, *, add: bool) -> None:
    """Compute one matrix `entry` as in `mix_entries`, with three multiply-adds per complex product instead of four.

    The weights are (a, a + b, b − a), and (a + ib)(x + iy) = a(x + y) − (a + b) y + i [a(x + y) + (b − a) x].
    """
    sums = Variable([[make_constant(0).broadcast_to_lanes()] * 3 for _ in tile.outputs])
    for k in tile.terms:
        x, y = terms.get_view(k).load_entry(entry)
        factors = (x + y, y, x)
        updated_sums = []
        for i, totals in zip(tile.outputs, sums.value, strict=True):
            weights = tile.weights.get_view(i, k).load_components()
            updated_sums.append(
                [total + factor * weight for total, factor, weight in zip(totals, factors, weights, strict=True)]
            )
        sums.value = updated_sums
    for i, (common_sum, y_sum, x_sum) in zip(tile.outputs, sums.value, strict=True):
        result = Complex(common_sum - y_sum, common_sum + x_sum)
        out.get_view(i).store_entry(entry, result + out.get_view(i).load_entry(entry) if add else result)


def pack_weights(weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the arguments `weights` and `group_table` of `mix_terms`, for real or complex `weights` `[i, k]`."""
    weight_array = to_weight_array(weights)
    if weights.is_complex() and _get_tile_size() > 1:  # With fewer registers, three sums per output would spill.
        a, b = weight_array.unbind(-1)
        weight_array = torch.stack([a, a + b, b - a], -1)
    return weight_array, get_group_table(weights)


def mix_terms(weights: WeightArray, group_table: ScalarArray, terms: Field, out: Field, *, add: bool = False) -> None:
    """Compute out_i = Σ_k weights_ik terms_k at one site. With `add`, accumulate into `out`.

    `weights` and `group_table` are the results of `pack_weights`.
    """
    for group in iterate_groups(group_table):
        if weights.item_shape == (1,):
            _mix_real_group(weights, group, terms, out, add=add)
        else:
            _mix_complex_group(weights, group, terms, out, add=add)


def _mix_real_group(weights: WeightArray, group: WeightGroup, terms: Field, out: Field, *, add: bool) -> None:
    component_count = count_components(out)
    for start, size in _iterate_tiles(group.output_count, (4, 3, 2, 1) if _count_accumulators() > 6 else (2, 1)):
        outputs = [group.outputs[start + i] for i in range(size)]

        def iterate_terms(outputs: list[Value] = outputs) -> WeightedTerms:
            for k in (group.terms[index] for index in serial_range(group.term_count)):
                yield k, [weights.get_view(i, k).load_scalar(0) for i in outputs]

        mix_components(outputs, iterate_terms, terms, out, component_count, add=add)
        if component_count % 2:
            for i in outputs:
                out.get_view(i).store_lanes(component_count * get_lane_count(), make_constant(0))


def _mix_complex_group(weights: WeightArray, group: WeightGroup, terms: Field, out: Field, *, add: bool) -> None:
    has_three_products = weights.item_shape == (3,)
    mix_tile = _mix_complex_entry if has_three_products else mix_entries
    pass_count = out.entry_count // (1 if has_three_products else count_mixed_entries(*out.item_shape[:2]))
    for start, size in _iterate_tiles(group.output_count, _ENTRY_TILE_SIZES if has_three_products else (1,)):
        outputs = [group.outputs[start + i] for i in range(size)]
        for index in serial_range(pass_count):
            term_indices = (group.terms[k] for k in serial_range(group.term_count))
            mix_tile(WeightTile(weights, outputs, term_indices), terms, out, index, add=add)


def add_overlaps(left: Field, right: Field, group_table: ScalarArray, sums: WorkerArray) -> None:
    """Add tr(left_i right_k†) to sums_ik for the pairs in `group_table`. Real `sums` get the real part."""
    max_height = max(1, _get_tile_size() // sums.item_shape[0])
    for group in iterate_groups(group_table):
        for k, width in _iterate_tiles(group.term_count, _list_halvings(_get_tile_size())):
            for i, height in _iterate_tiles(group.output_count, _list_halvings(max_height)):
                outputs = [group.outputs[i + offset] for offset in range(height)]
                terms = [group.terms[k + offset] for offset in range(width)]
                _add_overlap_tile(left, right, outputs, terms, sums)


def _add_overlap_tile(left: Field, right: Field, outputs: list[Value], terms: list[Value], sums: WorkerArray) -> None:
    pairs = list(product(outputs, terms))
    totals = Variable([sums[pair] for pair in pairs])
    for entry in serial_range(left.entry_count):
        left_entries = [left.get_view(i).load_entry(entry) for i in outputs]
        right_entries = [right.get_view(k).load_entry(entry) for k in terms]
        totals.value = [
            list(Complex(total[0], total[-1]).add_product(x, y.conj()))[: len(total)]
            for total, (x, y) in zip(totals.value, product(left_entries, right_entries), strict=True)
        ]
    for total, pair in zip(totals.value, pairs, strict=True):
        sums[pair] = total
