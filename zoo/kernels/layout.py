"""The memory layout of fields on time slices.

A *lane field* is a real tensor `[block, site, channel, row, column, re/im, lane]`. With n lanes, time slice t lies in
lane t mod n of block t // n; lanes past the last slice are padding. Sites are numbered with x fastest.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from wilsonzoo.grid import Grid
from wilsonzoo.kernels.compiler.allocator import allocate_tensor
from wilsonzoo.kernels.compiler.cpu import has_avx512
from wilsonzoo.kernels.compiler.launch import BACKENDS, get_backend
from wilsonzoo.kernels.compiler.tracing import LANES

DEFAULT_LANE_COUNT = LANES


def select_lane_count(slice_count: int, device: torch.device) -> int:
    """Return the number of lanes with which `slice_count` time slices are measured fastest on `device`.

    Half of `LANES` fills the registers of AVX2 and NEON. Elsewhere it is slower, unless it saves much of the padding.
    """
    half = LANES // 2
    if device.type not in BACKENDS:
        return LANES
    if get_backend(device).fuses_layers and not has_avx512():
        return half
    return half if round_up_to_blocks(slice_count) > 1.25 * half * ceil_div(slice_count, half) else LANES


def to_lanes(slices: Tensor, lane_count: int = LANES) -> Tensor:
    """Return complex `slices` `[slice, site, channel, row, column]` as a lane field, padded with unit matrices."""
    slice_count = len(slices)
    components = torch.view_as_real(slices.resolve_conj())
    shape = (ceil_div(slice_count, lane_count), *components.shape[1:], lane_count)
    field = allocate_tensor(*shape, dtype=components.dtype, device=components.device)
    for block, times in enumerate(list_block_slices(slice_count, lane_count)):
        field[block, ..., : times.stop - times.start] = components[times].movedim(0, -1)
    if slice_count % lane_count:
        unit = torch.eye(slices.shape[-1], dtype=slices.dtype, device=slices.device)
        field[-1, ..., slice_count % lane_count :] = torch.view_as_real(unit)[..., None]
    return field


def regroup_lanes(field: Tensor, slice_count: int, lane_count: int) -> Tensor:
    """Return the first `slice_count` slices of a lane `field` in blocks of `lane_count` lanes."""
    return field if field.shape[-1] == lane_count else to_lanes(from_lanes(field)[:slice_count], lane_count)


def from_lanes(field: Tensor) -> Tensor:
    """Return a lane `field` as complex matrices `[slice, site, channel, row, column]`, including the padding."""
    return torch.view_as_complex(field.movedim(-1, 1).flatten(0, 1).contiguous())


def ceil_div(numerator: int, denominator: int) -> int:
    """Return ⌈`numerator` / `denominator`⌉ for a positive `denominator`."""
    return (numerator + denominator - 1) // denominator


def round_up_to_blocks(slice_count: int) -> int:
    """Return the smallest number of slices, at least `slice_count`, that needs no padding."""
    return LANES * ceil_div(slice_count, LANES)


def round_down_to_blocks(slice_count: int) -> int:
    """Return the largest number of slices, at most `slice_count`, that needs no padding."""
    return LANES * (slice_count // LANES)


def list_block_slices(slice_count: int, lane_count: int = LANES) -> list[slice]:
    """Return the range of time slices in each block."""
    return [slice(start, min(start + lane_count, slice_count)) for start in range(0, slice_count, lane_count)]


def compute_channel_bytes(grid: Grid, colours: int, itemsize: int, lane_count: int = LANES) -> int:
    """Return the size in bytes of one channel of one block on `grid`, for real numbers of `itemsize` bytes."""
    return grid.sites * colours**2 * 2 * lane_count * itemsize


def zero_time_slice(field: Tensor, t: int) -> None:
    """Set time slice `t` of a lane `field` to zero, in place."""
    block, lane = divmod(t, field.shape[-1])
    field[block, ..., lane] = 0


def create_slice_scalars(field: Tensor, value: float) -> Tensor:
    """Return one real number, equal to `value`, for each time slice of a lane `field`, as kernels take them."""
    return field.new_full((len(field), field.shape[-1]), value)


def compute_real_traces(left: Tensor, right: Tensor, slice_count: int) -> Tensor:
    """Return Re tr(left right†) as `[channel, site, slice]`, for lane fields of one block with `slice_count` slices."""
    return (left * right).flatten(3, 5).sum(3)[0, ..., :slice_count].transpose(0, 1)


def map_adjacent_slices(function: Callable[[Tensor], Tensor], slices: Tensor) -> Tensor:
    """Apply a `function` of lane fields that reads each slice and, through `get_next_slices`, the following one.

    `slices` is complex `[slice, site, channel, row, column]` and periodic in time. The result is a lane field padded
    with zeros. Blocks overlap by one slice, since the last lane of a block has no successor in it.
    """
    slice_count = len(slices)
    blocks = []
    for start in range(0, slice_count, LANES - 1):
        block = function(to_lanes(slices[torch.arange(start, start + LANES) % slice_count]))
        blocks.append(block[0, ..., : LANES - 1])
    padded = torch.nn.functional.pad(torch.cat(blocks, -1)[..., :slice_count], (0, -slice_count % LANES))
    return torch.stack(padded.split(LANES, -1))


def get_next_slices(block: Tensor) -> Tensor:
    """Return f(t + 1) for a `block` f inside `map_adjacent_slices`."""
    return block.roll(-1, -1)
