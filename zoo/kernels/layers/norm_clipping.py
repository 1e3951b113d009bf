"""Kernels that clip the norm of a lane field at each site."""

from torch import Tensor

from wilsonzoo.kernels.compiler.algebra import compute_dot, compute_squared_norm, conjugate_row
from wilsonzoo.kernels.compiler.allocator import allocate_like
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.tracing import FLOAT, Value, Variable, make_constant, serial_range
from wilsonzoo.kernels.compiler.views import Field
from wilsonzoo.kernels.layers.hermitian import count_colours
from wilsonzoo.kernels.operator import Operator


def _compute_max_squared_norm(psi: Tensor, limit: float) -> float:
    """Return the squared norm of a site of `psi` at which the root mean square of the rows' norms equals `limit`."""
    return float(psi.shape[2] * count_colours(psi) * limit**2)


def _compute_reference(psi: Tensor, /, *, limit: float) -> Tensor:
    ratio = psi.flatten(2, 5).square().sum(2) / _compute_max_squared_norm(psi, limit)
    return psi * ratio.clamp(min=1).rsqrt()[:, :, None, None, None, None]


@Kernel
def _clip_norms(site: Value, psi: Field, out: Field, max_squared_norm: Value) -> None:
    squared_sum = Variable(make_constant(0).broadcast_to_lanes())
    for i in serial_range(psi.shape[1]):
        squared_sum.value = squared_sum.value + compute_squared_norm(psi[site, i].entries)
    factor = 1 / (squared_sum.value / max_squared_norm.to(FLOAT)).maximum(1).sqrt()
    for i in serial_range(psi.shape[1]):
        out[site, i] = psi[site, i] * factor


def _run_forward(psi: Tensor, /, *, limit: float) -> Tensor:
    out = allocate_like(psi)
    sites = psi.flatten(0, 1)
    _clip_norms(len(sites), sites, out.flatten(0, 1), _compute_max_squared_norm(psi, limit), grain_size=256)
    return out


@Kernel
def _backpropagate_clipping(site: Value, gradient: Field, psi: Field, out: Field, max_squared_norm: Value) -> None:
    squared_sum = Variable(make_constant(0).broadcast_to_lanes())
    overlap = Variable(make_constant(0).broadcast_to_lanes())
    for i in serial_range(psi.shape[1]):
        entries = psi[site, i].entries
        squared_sum.value = squared_sum.value + compute_squared_norm(entries)
        overlap.value = overlap.value + compute_dot(gradient[site, i].entries, conjugate_row(entries)).re
    ratio = squared_sum.value / max_squared_norm.to(FLOAT)
    factor = 1 / ratio.maximum(1).sqrt()
    # Where the norm is clipped, the output does not change along psi itself.
    radial_component = (overlap.value / squared_sum.value).where(ratio > 1, 0)
    for i in serial_range(psi.shape[1]):
        out[site, i] = (gradient[site, i] - psi[site, i] * radial_component) * factor


def _run_backward(gradient: Tensor, psi: Tensor, /, *, limit: float) -> tuple[Tensor]:
    out = allocate_like(psi)
    fields = [tensor.flatten(0, 1) for tensor in (gradient, psi, out)]
    _backpropagate_clipping(psi.shape[:2].numel(), *fields, _compute_max_squared_norm(psi, limit), grain_size=256)
    return (out,)


clip_site_norms = Operator(_compute_reference, _run_forward, _run_backward, differentiable_count=1)
"""Return the lane field `psi`, scaled down at each site where the RMS of its rows' norms exceeds `limit`."""
