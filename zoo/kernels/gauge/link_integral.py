"""The mean of a link U under the weight exp tr(U J† + J U†), which is ∂ ln Z / ∂J† for the one-link integral Z.

With F(ζ) = Σ ζ^m / (m! (m + 1)!) = I_1(2√ζ) / √ζ,

    SU(2):  Z = F(2 tr JJ†),
    SU(3):  Z = 2 ∮ dw/(2πi) exp(w Q) F(det(1 + w JJ†) / w),  Q = 2 Re det J  (de Forcrand and Roiesnel).

The contour is a circle through the saddle point, on which the trapezoidal rule converges exponentially. Arithmetic is
in float64. Where that is insufficient (Z overflows beyond β ≈ 100, and cancels for a det J near the negative axis at
weak coupling), the link itself is returned instead of its mean. That choice depends on J alone, so it is unbiased.
"""

import math
from functools import lru_cache

import torch
from torch import Tensor

from wilsonzoo.kernels.compiler.algebra import (
    Complex,
    Matrix,
    compute_cofactor_row,
    compute_dot,
    compute_squared_norm,
    conjugate_row,
)
from wilsonzoo.kernels.compiler.allocator import allocate_like
from wilsonzoo.kernels.compiler.launch import Kernel
from wilsonzoo.kernels.compiler.tracing import DOUBLE, Value, Variable, map_values, serial_range
from wilsonzoo.kernels.compiler.views import Field, ScalarArray

_MAX_TERM_COUNT = 512
_MAX_MAGNITUDE = 1e290
_MAX_CANCELLATION = 1e5
"""The maximum ratio of the integrand to the integral. The error of each sum is about 1e-11 of its largest term."""


def _sum_bessel_series(zeta: Complex, max_modulus: Value) -> list[Complex]:
    """Return F(ζ) and F′(ζ) for |ζ| ≤ `max_modulus`. The terms peak at m = √|ζ|."""
    first_term = Complex(max_modulus * 0 + 1, max_modulus * 0)
    peak_order = max_modulus.sqrt()
    max_order = peak_order + peak_order.sqrt() * 4.4 + 4
    is_done = Variable(max_modulus < 0)
    state = Variable([first_term, first_term, first_term * 0.5])
    for index in serial_range(_MAX_TERM_COUNT, start=1, until=is_done):
        term, F, dF = state.value
        m = index.to(DOUBLE)
        term = term * (zeta * (1 / (m * (m + 1))))
        next_state = [term, F + term, dF.add_product(term, 1 / (m + 2))]
        is_converged = m > max_order
        state.value = next_state
        is_done.value = is_converged
    return state.value[1:]


def _compute_exp(z: Complex) -> Complex:
    """Return exp(`z`) for |z| ≤ 100, as the 1024th power of a Taylor series."""
    scaled_z = z * 2.0**-10
    result = Complex(z.re * 0 + 1, z.re * 0)
    for order in range(9, 0, -1):
        result = result * scaled_z * (1 / order)
        result.re = result.re + 1
    for _ in range(10):
        result = result * result
    return result


def _find_contour_radius(x: Value, y: Value, z: Value, Q: Value) -> Value:
    """Return a w near the minimum of ln w + w |Q| + 2√ζ, the logarithm of a bound on the integrand.

    The method is Newton's, in ln w.
    """
    w = 1 / ((y * 3).sqrt() + x.sqrt() + 1)
    for _ in range(3):
        sqrt_zeta = (1 / w + x + (y + z * w) * w).sqrt()
        slope = ((y + z * w * 2) * w - 1 / w) / sqrt_zeta
        curvature = ((y + z * w * 4) * w + 1 / w) / sqrt_zeta
        step = (Q.abs() * w + slope + 1) / (Q.abs() * w + curvature - slope * slope / (sqrt_zeta * 2) + 1)
        w = w * ((step * step + 1).sqrt() - step)
    return w


def _compute_su2_mean(J: Matrix) -> tuple[Matrix, Value]:
    """Return the mean link, and whether it is accurate."""
    zeta = compute_squared_norm(J.entries) * 2
    F, dF = _sum_bessel_series(Complex(zeta, zeta * 0), zeta)
    return J * (dF.re * 2 / F.re), F.re < _MAX_MAGNITUDE


def _compute_su3_mean(J: Matrix, nodes: ScalarArray) -> tuple[Matrix, Value]:
    """Return the mean link, and whether it is accurate.

    The invariants are defined by det(1 + w JJ†) = 1 + x w + y w² + z w³. `nodes` covers the upper half of the circle,
    since the lower half contributes the complex conjugate.
    """
    a, b, c = J
    C = Matrix(compute_cofactor_row(b, c), compute_cofactor_row(c, a), compute_cofactor_row(a, b))
    det = compute_dot(a, conjugate_row(C.rows[0]))
    x = compute_squared_norm(J.entries)
    y = compute_squared_norm(C.entries)
    z = compute_squared_norm([det])
    Q = det.re * 2
    radius = _find_contour_radius(x, y, z, Q)
    max_modulus = 1 / radius + x + (y + z * radius) * radius
    sums = Variable([x * 0] * 6)
    for k in serial_range(nodes.shape[0]):
        phase = Complex(nodes[k, 0], nodes[k, 1])
        w = phase * radius
        zeta = phase.conj() * (1 / radius) + w * y + w * w * z
        series = _sum_bessel_series(Complex(zeta.re + x, zeta.im), max_modulus)
        F, dF = (value * phase * _compute_exp(w * Q) for value in series)
        terms = (F.re, (F * w).re, dF.re, (dF * w).re, (dF * w * w).re, F.re.abs() + F.im.abs())
        sums.value = [total + term for total, term in zip(sums.value, terms, strict=True)]
    Z, dZ_dQ, dZ_dx, dZ_dy, dZ_dz, absolute_sum = sums.value
    dZ_dJ = J * (dZ_dx + dZ_dy * x) - J @ J.H @ J * dZ_dy + C * Complex(det.re * dZ_dz + dZ_dQ, det.im * dZ_dz)
    return dZ_dJ * (1 / Z), (absolute_sum < Z * _MAX_CANCELLATION) & (absolute_sum < _MAX_MAGNITUDE)


def compute_traced_mean(link: Matrix, staples: Matrix, scale: Value, nodes: ScalarArray) -> Matrix:
    """Return the mean of `link`, given the sum of its `staples` and the results of `prepare_integration`."""
    J = map_values(lambda value: value.to(DOUBLE), staples) * scale
    mean, is_accurate = _compute_su2_mean(J) if len(link.rows) == 2 else _compute_su3_mean(J, nodes)
    return map_values(lambda value, thin: value.to(thin.element).where(is_accurate, thin), mean, link)


@Kernel
def _integrate_links(item: Value, links: Field, staples: Field, scale: Value, nodes: ScalarArray, out: Field) -> None:
    out[item] = compute_traced_mean(links[item], staples[item], scale, nodes)


@lru_cache(maxsize=8)
def _build_quadrature_nodes(max_singular_value: float) -> Tensor:
    """Return `[node, cos/sin]` on the upper half circle, sufficient for any J up to `max_singular_value`."""
    node_count = math.ceil(5 + 4.2 * math.sqrt(min(max_singular_value, 120)))
    angles = (torch.arange(node_count, dtype=torch.float64) + 0.5) * (math.pi / node_count)
    return torch.stack([angles.cos(), angles.sin()], 1)


def prepare_integration(beta: float, colours: int, staple_count: int) -> tuple[float, Tensor]:
    """Return the factor from a sum of `staple_count` staples to J, and the nodes of the quadrature."""
    scale = beta / (2 * colours)
    return scale, _build_quadrature_nodes(scale * staple_count)


def compute_link_means(links: Tensor, staples: Tensor, beta: float, staple_count: int) -> Tensor:
    """Return the mean of each link U of the lane field `links` under the weight exp((β/Nc) Re tr U S†).

    `staples` is the lane field S, in which each matrix is a sum of `staple_count` staples.
    """
    scale, nodes = prepare_integration(beta, links.shape[3], staple_count)
    out = allocate_like(staples)
    fields = (field.contiguous().flatten(0, 2) for field in (links, staples))
    _integrate_links(out.shape[:3].numel(), *fields, scale, nodes, out.flatten(0, 2))
    return out
