"""Blockwise reading of links whose stored axis order differs from `[t, (z,) y, x, mu, row, col]`."""

import math
from collections.abc import Callable, Iterator, Sequence
from io import BufferedIOBase
from itertools import product

import numpy as np

from wilsonzoo.errors import InputError
from wilsonzoo.formats.common import Links, ReadOptions
from wilsonzoo.formats.payload import Storage, read_array, reconstruct_last_row

Block = tuple[slice, ...]
"""A rectangular region of a stored array, with one slice per axis."""

_BLOCK_ELEMENT_COUNT = 2**16
"""The target size of a block, which fits in the L2 cache."""


def split_into_blocks(shape: Sequence[int], chunk_shape: Sequence[int]) -> Iterator[Block]:
    """Return blocks that cover an array of `shape` in C order. Each consists of whole chunks of `chunk_shape`."""
    block_shape = list(chunk_shape)
    for axis in reversed(range(len(shape))):
        chunk_count = max(1, _BLOCK_ELEMENT_COUNT // math.prod(block_shape))
        block_shape[axis] = min(shape[axis], chunk_shape[axis] * chunk_count)
        if block_shape[axis] < shape[axis]:
            break
    slices_by_axis = [
        [slice(start, min(start + step, extent)) for start in range(0, extent, step)]
        for extent, step in zip(shape, block_shape, strict=True)
    ]
    return product(*slices_by_axis)


def get_block_shape(block: Block) -> list[int]:
    return [axis_slice.stop - axis_slice.start for axis_slice in block]


def fill_links(
    links: Links,
    axis_indices: Sequence[int],
    direction_indices: Sequence[int],
    load_block: Callable[[Block], Links],
    chunk_shape: Sequence[int] | None = None,
) -> None:
    """Copy a stored array into `links`, one block at a time.

    Args:
        links: The output, `[t, (z,) y, x, mu, row, col]`.
        axis_indices: For each axis of `links`, its index among the stored axes.
        direction_indices: The index of x, y, (z,) t along the stored `mu`.
        load_block: Returns a block of the stored array.
        chunk_shape: The shape of the chunks that blocks must not split. If None, the blocks are contiguous and are
            loaded in stored order.
    """
    target = links.transpose(np.argsort(axis_indices))
    mu_axis = axis_indices[-3]
    target_by_direction = np.moveaxis(target, mu_axis, 0)
    for block in split_into_blocks(target.shape, chunk_shape or [1] * links.ndim):
        values = load_block(block).astype(links.dtype, copy=False)
        if values.shape[mu_axis] == len(direction_indices):  # One pass is much faster than one per direction.
            target[block] = values.take(direction_indices, mu_axis)
            continue
        block_without_mu = block[:mu_axis] + block[mu_axis + 1 :]
        for stored_index, direction_values in enumerate(np.moveaxis(values, mu_axis, 0), block[mu_axis].start):
            target_by_direction[direction_indices.index(stored_index)][block_without_mu] = direction_values


def allocate_array_links(
    stored_shape: Sequence[int], axis_indices: Sequence[int], dtype: np.dtype[np.generic], options: ReadOptions
) -> Links:
    """Return uninitialised links for an array of `stored_shape` and `dtype`. `axis_indices` are as in `fill_links`.

    Raises:
        InputError: Unless the array consists of complex 2×2 or 3×3 matrices.
    """
    if dtype.kind != "c" or dtype.itemsize > 16:
        raise InputError(f"links must be complex64 or complex128, got {dtype.name}")
    shape = [stored_shape[index] for index in axis_indices]
    if shape[-2:] not in ([2, 2], [3, 3]):
        raise InputError(f"row and col have lengths {shape[-2]} and {shape[-1]}: only SU(2) and SU(3) are supported")
    return options.allocate_links(shape, dtype)


def read_block(stream: BufferedIOBase, storage: Storage, q2_sign: int, block: Block) -> Links:
    """Read the next `block` of matrices from `stream`. If `storage` has one row, that is a quaternion.

    `q2_sign` is as in `_convert_quaternions`.
    """
    values = read_array(stream, (*get_block_shape(block)[:-2], storage.row_count, storage.nc), storage.dtype)
    return _convert_quaternions(values, q2_sign) if storage.row_count == 1 else values


def _convert_quaternions(values: Links, q2_sign: int) -> Links:
    """Return SU(2) matrices with the first row (q0 + i q3, `q2_sign` q2 + i q1).

    `values` are the four real components, read as complex numbers of shape `[..., 1, 2]`.
    """
    q = values.astype(np.complex128).view(np.float64).reshape(-1, 4)
    U = np.empty((*values.shape[:-2], 2, 2), np.complex128)
    components = U.view(np.float64).reshape(-1, 8)
    components[:, 0] = q[:, 0]
    components[:, 1] = q[:, 3]
    components[:, 2] = q2_sign * q[:, 2]
    components[:, 3] = q[:, 1]
    reconstruct_last_row(U)
    return U
