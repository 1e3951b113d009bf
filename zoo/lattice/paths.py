"""Paths on a time slice, as values. Evaluate weighted sums of them with `kernels.gauge.paths.compute_path_sums`.

A step is (channel of the link field, hop). Where a link field holds several smearing levels, level k has the
channels from k·D on for D spatial dimensions; `offset` is that first channel.
"""

from collections.abc import Iterable

from wilsonzoo.kernels.gauge.paths import PathSteps, PathSum

Direction = tuple[int, int]
"""An axis, and +1 or −1."""


def reverse_direction(direction: Direction) -> Direction:
    return direction[0], -direction[1]


def list_directions(axes: Iterable[int]) -> list[Direction]:
    """Return the forward and the backward direction along each of `axes`."""
    return [(axis, sign) for axis in axes for sign in (1, -1)]


def build_path(*directions: Direction, offset: int = 0) -> PathSteps:
    """Return the steps along `directions`, on the link channels from `offset` on."""
    return tuple((offset + axis, 2 * axis + (1 if sign < 0 else 0)) for axis, sign in directions)


def reverse_path(steps: PathSteps) -> PathSteps:
    return tuple((channel, hop ^ 1) for channel, hop in reversed(steps))


def to_path_sum(steps: PathSteps) -> PathSum:
    """Return the sum that consists of the path `steps` with weight 1."""
    return ((1.0, steps),)


def build_straight_line(axis: int, r: int, offset: int = 0) -> PathSteps:
    return build_path(*[(axis, 1)] * r, offset=offset)


def build_plaquette(i: Direction, j: Direction, offset: int = 0) -> PathSteps:
    """Return U_ij(x) = U_i(x) U_j(x + i) U_−i(x + i + j) U_−j(x + j), Eq. 7 of arXiv:2604.07226."""
    return build_path(i, j, reverse_direction(i), reverse_direction(j), offset=offset)


def list_clover_leaves(mu: int, nu: int, offset: int = 0) -> list[PathSteps]:
    """Return the four plaquettes around a site in the plane of `mu` and `nu`, all with the same orientation."""
    corners = ((mu, 1), (nu, 1)), ((nu, 1), (mu, -1)), ((mu, -1), (nu, -1)), ((nu, -1), (mu, 1))
    return [build_plaquette(i, j, offset) for i, j in corners]


def build_clover(mu: int, nu: int, offset: int = 0) -> PathSum:
    """Return the mean of the clover leaves. Its anti-Hermitian part is the field strength i F_μν."""
    return tuple((0.25, leaf) for leaf in list_clover_leaves(mu, nu, offset))


def build_staple(axis: int, side: Direction, length: int = 1, depth: int = 1) -> PathSteps:
    """Return the path of `depth` steps towards `side`, `length` steps along `axis`, and `depth` steps back."""
    return build_path(*[side] * depth, *[(axis, 1)] * length, *[reverse_direction(side)] * depth)
