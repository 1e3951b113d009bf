"""Real weight matrices `[output, term]` in compressed sparse row form, as contiguous tables for a kernel.

A *tile* is a few outputs that are computed together, so that they share each load of a term.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wilsonzoo.kernels.compiler.algebra import MatrixRow
from wilsonzoo.kernels.compiler.tracing import Value, Variable, serial_range
from wilsonzoo.kernels.compiler.views import Field, LaneArray, ScalarArray, VectorArray
from wilsonzoo.kernels.layers.tiles import WeightedTerms, mix_components

TILE_SIZE = 4
"""With three components at a time, the sums of a tile take 12 of the 16 registers of AVX2."""


class SparseWeights[Table, Values](NamedTuple):
    """Consecutive arguments of a kernel: tensors in the caller, and views in a kernel body."""

    offsets: Table
    """The index of the first entry of each row or tile, and then the entry count."""
    terms: Table
    """The term of each entry."""
    values: Values
    """`[entry, output in the tile]`."""


type SparseTensors = SparseWeights[Tensor, Tensor]
type SparseViews = SparseWeights[ScalarArray, VectorArray]


def compress_rows(weights: NDArray[np.floating]) -> SparseTensors:
    """Return the nonzero entries of `weights`, row by row."""
    return _compress_tiles(weights[:, None])


def compress_tiles(weights: NDArray[np.floating], allowed: NDArray[np.bool]) -> tuple[Tensor, SparseTensors]:
    """Return the outputs of each tile, and the weights of the tiles. `weights` is zero outside the mask `allowed`."""
    tiles: list[list[int]] = []
    for output in np.lexsort(~allowed.T[::-1]).tolist():
        has_room = tiles and len(tiles[-1]) < TILE_SIZE
        if has_room and 2 * (allowed[output] & allowed[tiles[-1][0]]).sum() >= allowed[output].sum():
            tiles[-1].append(output)
        else:
            tiles.append([output])
    outputs = np.array([(tile * TILE_SIZE)[:TILE_SIZE] for tile in tiles], np.int32)
    return torch.from_numpy(outputs), _compress_tiles(weights[outputs])


def _compress_tiles(weights: NDArray[np.floating]) -> SparseTensors:
    tiles, terms = weights.any(1).nonzero()
    return SparseWeights(
        offsets=torch.from_numpy(np.searchsorted(tiles, np.arange(len(weights) + 1))),
        terms=torch.from_numpy(terms.copy()),
        values=torch.from_numpy(np.ascontiguousarray(weights[tiles, :, terms], np.float32)),
    )


def iterate_entries(weights: SparseViews, row: Value) -> WeightedTerms:
    """Emit a loop over the terms of one `row` or tile, with their weights."""
    for entry in serial_range(weights.offsets[row + 1], start=weights.offsets[row]):
        yield weights.terms[entry], weights.values[entry]


def mix_matrix_row(weights: SparseViews, output: Value, terms: Field, row: Value | int, start: MatrixRow) -> MatrixRow:
    """Return `start` plus one `row` of Σ_k weights_ik terms_k, where i is `output`."""
    totals = Variable(start)
    for k, [weight] in iterate_entries(weights, output):
        entries = terms.get_view(k).load_row(row)
        totals.value = [total.add_product(entry, weight) for total, entry in zip(totals.value, entries, strict=True)]
    return totals.value


def mix_tiles(tiles: ScalarArray, weights: SparseViews, terms: LaneArray, out: LaneArray) -> None:
    """Compute out_i = Σ_k weights_ik terms_k, for the results of `compress_tiles`."""
    for tile in serial_range(tiles.shape[0]):
        outputs = [tiles[tile, index] for index in range(TILE_SIZE)]
        mix_components(outputs, partial(iterate_entries, weights, tile), terms, out, out.item_shape[0])
