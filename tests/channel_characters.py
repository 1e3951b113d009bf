"""The characters of an interpolator's outputs, from the action of the 16 elements of D4h on a gauge field."""

from itertools import product

import torch
from helpers import compute_relative_error, draw_gauge_field
from reference.lattice import shift_matrices

from wilsonzoo.lattice.field import GaugeField

# The textbook's character table of D4h. The twofold axes C2' and the mirrors σv contain a lattice axis.
CLASSES = ("E", "C4", "C2", "C2'", "C2''", "i", "S4", "σh", "σv", "σd")
CHARACTERS = {
    "Sigma_g+": (1, 1, 1, 1, 1, 1, 1, 1, 1, 1),  # A1g
    "Sigma_g-": (1, 1, 1, -1, -1, 1, 1, 1, -1, -1),  # A2g
    "Delta_g": (1, -1, 1, 1, -1, 1, -1, 1, 1, -1),  # B1g
    "Delta_g'": (1, -1, 1, -1, 1, 1, -1, 1, -1, 1),  # B2g
    "Pi_g": (2, 0, -2, 0, 0, 2, 0, -2, 0, 0),  # Eg
    "Sigma_u-": (1, 1, 1, 1, 1, -1, -1, -1, -1, -1),  # A1u
    "Sigma_u+": (1, 1, 1, -1, -1, -1, -1, -1, 1, 1),  # A2u
    "Delta_u'": (1, -1, 1, 1, -1, -1, 1, -1, -1, 1),  # B1u
    "Delta_u": (1, -1, 1, -1, 1, -1, 1, -1, 1, -1),  # B2u
    "Pi_u": (2, 0, -2, 0, 0, -2, 0, 2, 0, 0),  # Eu
}


def get_conjugacy_class(longitudinal_sign, transverse_signs, swapped):
    """Return the class of the element that multiplies the axes by these signs, and may swap the transverse ones."""
    if swapped:
        is_rotation = transverse_signs[0] != transverse_signs[1]
        return ("C4" if is_rotation else "σd") if longitudinal_sign > 0 else ("S4" if is_rotation else "C2''")
    without_exchange, with_exchange = {2: ("E", "σh"), 0: ("σv", "C2'"), -2: ("C2", "i")}[sum(transverse_signs)]
    return without_exchange if longitudinal_sign > 0 else with_exchange


def reflect_matrices(matrices, axis, shift):
    """Return f(`shift` − x) along `axis`, for `matrices` f."""
    return matrices.flip(-3 - axis).roll(shift + 1, -3 - axis)


def compute_transformed_lines(model, field, r, axis, *, signs, swapped):
    """Return the operators on the transformed `field`, mapped back to the sites of the original lines."""
    axes = [(axis + k) % 3 for k in range(3)]
    U = list(field.links.unbind(-3))
    reflected_axes = [mu for mu, sign in zip(axes, signs, strict=True) if sign < 0]
    for mu in reflected_axes:
        U = [
            reflect_matrices(link, mu, -1).mH if nu == mu else reflect_matrices(link, mu, 0)
            for nu, link in enumerate(U)
        ]
    if swapped:
        U[axes[1]], U[axes[2]] = U[axes[2]], U[axes[1]]
        U = [link.transpose(-3 - axes[1], -3 - axes[2]) for link in U]
    links = torch.stack(U, -3).resolve_conj()
    phi = model.lines(GaugeField((links.conj().resolve_conj() if signs[0] < 0 else links).contiguous()), r, axis)
    phi = phi.transpose(-3 - axes[1], -3 - axes[2]) if swapped else phi
    for mu in reflected_axes:
        phi = shift_matrices(reflect_matrices(phi, mu, 0), mu, r).mT if mu == axis else reflect_matrices(phi, mu, 0)
    return phi


def assert_characters(model, r, axis):
    field = draw_gauge_field((4, 4, 4, 2), 3, spread=0.25)
    channels = model.channels
    phi = model.lines(field, r, axis).flatten(1).cdouble()
    multiplets = []
    start = 0
    while start < len(channels):
        stop = start + CHARACTERS[channels[start]][0]
        multiplets.append((channels[start], slice(start, stop)))
        start = stop
    visited_classes = []
    for longitudinal_sign, *transverse_signs, swapped in product((1, -1), (1, -1), (1, -1), (False, True)):
        signs = longitudinal_sign, *transverse_signs
        transformed_phi = (
            compute_transformed_lines(model, field, r, axis, signs=signs, swapped=swapped).flatten(1).cdouble()
        )
        name = get_conjugacy_class(longitudinal_sign, transverse_signs, swapped)
        visited_classes.append(name)
        for channel, indices in multiplets:
            assert phi[indices].abs().max() > 1e-4, channel
            D = torch.linalg.lstsq(phi[indices].T, transformed_phi[indices].T).solution.T
            assert compute_relative_error(D @ phi[indices], transformed_phi[indices]) < 2e-3, (channel, name)
            assert abs(D.trace() - CHARACTERS[channel][CLASSES.index(name)]) < 1e-3, (channel, name)
    assert [visited_classes.count(name) for name in CLASSES] == [1, 2, 1, 2, 2, 1, 2, 1, 2, 2]
