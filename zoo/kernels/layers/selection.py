"""Kernels that select sites and channels of an SU(Nc) lane field that is stored without its last row."""

import torch
from torch import Tensor

from wilsonzoo.kernels.compiler.allocator import allocate_tensor
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.tracing import Value, parallel_range, serial_range
from wilsonzoo.kernels.compiler.views import Field, ScalarArray
from wilsonzoo.kernels.operator import Operator


def _compute_reference(rows: Tensor, /, *, sites: Tensor, channels: Tensor) -> Tensor:
    rows = rows[:, sites.to(rows.device)][:, :, channels.to(rows.device)]
    first_row, *other_rows = torch.complex(rows[..., 0, :], rows[..., 1, :]).unbind(3)
    if other_rows:
        cofactors = torch.linalg.cross(first_row, *other_rows, dim=3)
    else:
        cofactors = torch.stack([-first_row[:, :, :, 1], first_row[:, :, :, 0]], 3)
    return torch.cat([rows, torch.stack([cofactors.real, -cofactors.imag], 4)[:, :, :, None]], 3)


@Kernel
def _select_matrices(site: Value, rows: Field, sites: ScalarArray, channels: ScalarArray, out: Field) -> None:
    for block in serial_range(out.shape[0]):
        for k in parallel_range(channels.shape[0]):
            out[block, site, k] = rows[block, sites[site], channels[k]].reconstruct_last_row()


def _run_forward(rows: Tensor, /, *, sites: Tensor, channels: Tensor) -> Tensor:
    out = allocate_tensor(len(rows), len(sites), len(channels), rows.shape[4], *rows.shape[4:], device=rows.device)
    _select_matrices(len(sites), rows, sites, channels, out, grain_size=256, parts=len(channels))
    return out


select_sites_and_channels = Operator(_compute_reference, _run_forward)
"""Return the `sites` and `channels` of the lane field `rows`, with the last row of each matrix reconstructed."""
