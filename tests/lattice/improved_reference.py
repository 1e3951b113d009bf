"""The plaquette and rectangle action in float64, from plain products of links [t, (z,) y, x, mu, row, col]."""

from itertools import permutations

import torch
from helpers import compute_mean_and_error
from reference.lattice import compute_transporter

LOOP_COEFFICIENTS = {"symanzik": (5 / 3, -1 / 12), "iwasaki": (3.648, -0.331)}
"""c0 and c1."""


def sum_loops(links, length):
    """Return the sum of Re tr W / Nc over all `length`×1 loops."""
    total = 0
    for mu, nu in permutations(range(links.shape[-3]), 2):
        if length > 1 or mu < nu:
            steps = [(mu, 1)] * length + [(nu, 1)] + [(mu, -1)] * length + [(nu, -1)]
            total = total + compute_transporter(links, steps).diagonal(dim1=-2, dim2=-1).real.mean(-1).sum()
    return total


def compute_action_per_link(links, action):
    """Return S / β per link, without its constant."""
    c0, c1 = LOOP_COEFFICIENTS[action]
    links = links.cdouble()
    return -(c0 * sum_loops(links, 1) + c1 * sum_loops(links, 2)).item() / links[..., 0, 0].numel()


def compute_schwinger_dyson_ratio(fields, action, beta):
    """Return ⟨Σ (∂S)²⟩ / ⟨Σ ∂²S⟩, summed over links and generators, and its error. It is 1 for the density exp(−S)."""
    c0, c1 = LOOP_COEFFICIENTS[action]
    samples = []
    for field in fields:
        links = field.links.cpu().cdouble().requires_grad_()
        plaquette_term = beta * c0 * sum_loops(links, 1)
        rectangle_term = beta * c1 * sum_loops(links, 2)
        (gradient,) = torch.autograd.grad(plaquette_term + rectangle_term, links)
        M = links.detach() @ gradient.mH
        force = (M - M.mH) / 2
        force_traces = force.diagonal(dim1=-2, dim2=-1).sum(-1)
        squared_force = (force.abs().square().sum() - force_traces.abs().square().sum() / field.colours) / 2
        casimir = (field.colours**2 - 1) / (2 * field.colours)
        samples.append([squared_force.item(), casimir * (4 * plaquette_term + 6 * rectangle_term).item()])
    mean_laplacian = sum(laplacian for _, laplacian in samples) / len(samples)
    mean, error = compute_mean_and_error([(force - laplacian) / mean_laplacian for force, laplacian in samples])
    return 1 + mean.item(), error.item()
