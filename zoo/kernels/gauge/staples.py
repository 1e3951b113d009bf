"""Staple sums: the matrix A for which U_μ(x) contributes −(β/Nc) Re tr(U A) to the action.

A *site table* lists x, then its neighbours by hop, and for rectangles then the sites that are two equal hops from x.
Site indices are linear in the coordinates, so the offsets of hops along different axes add.
"""

from wilsonzoo.kernels.compiler.algebra import Matrix
from wilsonzoo.kernels.compiler.link_views import PackedLinks
from wilsonzoo.kernels.compiler.tracing import Value, Variable, serial_range
from wilsonzoo.kernels.compiler.views import LaneTable

_STAPLE_LINK_COUNT = 6
"""The number of links in the two staples of one plane."""


def compute_wilson_staple_sum(links: PackedLinks, site_table: LaneTable, mu: Value) -> Matrix:
    """Return the sum of the plaquette staples of U_`mu`(x)."""
    axis_count = links.shape[1]
    x = site_table[0]
    x_plus_mu = site_table[mu * 2 + 1]
    total = Variable(Matrix.from_scalar(0, links.item_shape[1]))
    # Time is the slowest index in a tile, so the next uncached links are two slices later. They are prefetched in
    # one batch for each link of the staples, since a burst of prefetches stalls a CPU.
    x_plus_t = site_table[axis_count * 2 - 1]
    prefetch_sites = [later_site * 2 - site for later_site, site in zip(x_plus_t, x, strict=True)]
    prefetch_batches = (prefetch_sites[k::_STAPLE_LINK_COUNT] for k in range(_STAPLE_LINK_COUNT))

    def load_link(sites: list[Value], direction: Value) -> Matrix:
        for site in next(prefetch_batches):
            links.prefetch_item(site & -2, offset)
            links.prefetch_item(site | 1, offset)
        return links.gather(sites, direction)

    for offset in serial_range(axis_count, start=1):
        nu = (mu + offset) % axis_count
        x_plus_nu = site_table[nu * 2 + 1]
        x_minus_nu = site_table[nu * 2 + 2]
        x_plus_mu_minus_nu = [a + b - site for a, b, site in zip(x_plus_mu, x_minus_nu, x, strict=True)]
        upper_staple = load_link(x_plus_mu, nu) @ load_link(x_plus_nu, mu).H @ load_link(x, nu).H
        total.value = total.value + upper_staple.reconstruct_last_row()
        lower_staple = load_link(x_plus_mu_minus_nu, nu).H @ load_link(x_minus_nu, mu).H @ load_link(x_minus_nu, nu)
        total.value = total.value + lower_staple.reconstruct_last_row()
    return total.value


def compute_improved_staple_sum(links: PackedLinks, site_table: LaneTable, mu: Value, c1: Value) -> Matrix:
    """Return c0 times the plaquette staples of U_`mu`(x) plus `c1` times its 1×2 rectangle staples, c0 = 1 − 8 `c1`."""
    total = Variable(Matrix.from_scalar(0, links.item_shape[1]))
    for offset in serial_range(links.shape[1], start=1):
        nu = (mu + offset) % links.shape[1]
        for is_backward in (False, True):
            total.value = total.value + _sum_half_plane_staples(links, site_table, mu, nu, c1, is_backward=is_backward)
    return total.value


def _sum_half_plane_staples(
    links: PackedLinks, site_table: LaneTable, mu: Value, nu: Value, c1: Value, *, is_backward: bool
) -> Matrix:
    """Return the weighted sum of the staples of U_`mu`(x) that extend along h = +`nu`, or −`nu` if `is_backward`.

    They are the plaquette's staple, and three in which one of its links is replaced by that link's own outer staple.
    """
    hop_count = links.shape[1] * 2

    def get_sites(mu_steps: int, h_steps: int) -> list[Value]:
        """Return x + `mu_steps` μ + `h_steps` h."""
        x = site_table[0]
        sites = x
        for hop, step_count in ((mu * 2 + int(mu_steps < 0), abs(mu_steps)), (nu * 2 + int(is_backward), h_steps)):
            if step_count:
                shifted = site_table[hop_count * (step_count - 1) + hop + 1]
                sites = [a + b - site for a, b, site in zip(sites, shifted, x, strict=True)]
        return sites

    def load_mu_link(mu_steps: int, h_steps: int) -> Matrix:
        return links.gather(get_sites(mu_steps, h_steps), mu)

    def load_h_link(mu_steps: int, h_steps: int) -> Matrix:
        link = links.gather(get_sites(mu_steps, h_steps + int(is_backward)), nu)
        return link.H if is_backward else link

    # `first` and `second` start the plaquette's staple. `extended` sums the two other paths from x + μ to x + h.
    first = load_h_link(1, 0)
    extended = (first @ load_h_link(1, 1) @ load_mu_link(0, 2).H @ load_h_link(0, 1).H).reconstruct_last_row()
    second = load_mu_link(0, 1).H
    extended += (load_mu_link(1, 0) @ load_h_link(2, 0) @ load_mu_link(1, 1).H @ second).reconstruct_last_row()
    first_two = first @ second
    total = (first_two.reconstruct_last_row() * (1 - c1 * 8) + extended * c1) @ load_h_link(0, 0).H
    backward_rectangle = first_two @ load_mu_link(-1, 1).H @ load_h_link(-1, 0).H @ load_mu_link(-1, 0)
    return total + backward_rectangle.reconstruct_last_row() * c1
