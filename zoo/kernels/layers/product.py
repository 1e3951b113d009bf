"""Kernels that multiply every channel of a field by one matrix on the right."""

from torch import Tensor

from wilsonzoo.kernels.compiler.allocator import allocate_field
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.tracing import Value, parallel_range
from wilsonzoo.kernels.compiler.views import Field
from wilsonzoo.kernels.layout import from_lanes, to_lanes
from wilsonzoo.kernels.operator import Operator


def _compute_reference(psi: Tensor, line: Tensor, /) -> Tensor:
    return to_lanes(from_lanes(psi) @ from_lanes(line))


@Kernel
def _multiply_channels(site: Value, psi: Field, line: Field, out: Field, *, dagger: bool) -> None:
    right = line[site, 0].H if dagger else line[site, 0]
    for i in parallel_range(psi.shape[1]):
        out[site, i] = psi[site, i] @ right


def _multiply_field(psi: Tensor, line: Tensor, *, dagger: bool) -> Tensor:
    channel_count = psi.shape[2]
    out = allocate_field(psi, channel_count)
    sites = psi.flatten(0, 1)
    _multiply_channels(
        len(sites), sites, line.flatten(0, 1), out.flatten(0, 1), grain_size=256, parts=channel_count, dagger=dagger
    )
    return out


def _run_forward(psi: Tensor, line: Tensor, /) -> Tensor:
    return _multiply_field(psi, line, dagger=False)


def _run_backward(gradient: Tensor, _psi: Tensor, line: Tensor) -> tuple[Tensor]:
    return (_multiply_field(gradient, line, dagger=True),)


multiply_by_line = Operator(_compute_reference, _run_forward, _run_backward, differentiable_count=1)
"""Return the lane field φ_i = ψ_i S, for `psi` and the one-channel lane field `line`, which is S."""
