"""Plain float64 lattice code on links [t, (z,) y, x, mu, row, col]."""

import torch

from wilsonzoo.lattice.field import GaugeField


def shift_matrices(matrices, axis, distance):
    """Return f(x + `distance` e_axis) for `matrices` f[..., t, (z,) y, x, row, col]."""
    return matrices.roll(-distance, -3 - axis)


def compute_gauge_transform(field, g):
    """Return the field with the links g(x) U_mu(x) g†(x + mu), for `g` of shape [t, (z,) y, x, row, col]."""
    links = [g @ field.links[..., mu, :, :] @ shift_matrices(g, mu, 1).mH for mu in range(len(field.dims))]
    return GaugeField(torch.stack(links, -3))


def compute_transporter(links, directions):
    """Return the product of `links` from each site along `directions`, which are (axis, ±1) steps."""
    result = torch.eye(links.shape[-1], dtype=links.dtype).expand_as(links[..., 0, :, :])
    for axis, sign in reversed(directions):
        link = links[..., axis, :, :]
        result = (link if sign > 0 else shift_matrices(link, axis, -1).mH) @ shift_matrices(result, axis, sign)
    return result


def compute_reference_wilson_loop(links, r, t, axis, time_axis):
    """Return the lattice mean of Re tr W / Nc for the `r`×`t` loop in the plane of `axis` and `time_axis`."""
    steps = [(axis, 1)] * r + [(time_axis, 1)] * t + [(axis, -1)] * r + [(time_axis, -1)] * t
    return compute_transporter(links, steps).diagonal(dim1=-2, dim2=-1).real.mean().item()
