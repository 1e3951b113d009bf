"""SU(2) heat bath for the anisotropic Wilson action, in NumPy and independent of the package's kernels.

S = Σ_p β_p (1 − tr U_p / 2), with β_p = β/ξ0 for spatial and β ξ0 for temporal plaquettes. The renormalised
anisotropy a_s/a_t exceeds the bare ξ0 > 1 by up to a fifth. A matrix [[a, b], [−b*, a*]] is stored as its first row.
"""

import numpy as np
import torch

from wilsonzoo import GaugeField


def multiply_matrices(U, V):
    return np.stack([U[0] * V[0] - U[1] * V[1].conj(), U[0] * V[1] + U[1] * V[0].conj()])


def get_adjoint(U):
    return np.stack([U[0].conj(), -U[1]])


def sample_matrices(rng, couplings):
    """Draw one X per entry of `couplings` from exp(coupling tr X / 2) dX, by Creutz's rejection method."""
    scalar = np.empty(len(couplings))
    pending = np.arange(len(couplings))
    while pending.size:
        coupling = couplings[pending]
        proposal = 1 + np.log1p(rng.random(pending.size) * np.expm1(-2 * coupling)) / coupling
        scalar[pending] = proposal
        pending = pending[rng.random(pending.size) ** 2 > 1 - proposal**2]
    vector = rng.standard_normal((3, len(couplings)))
    vector *= np.sqrt(1 - scalar**2) / np.linalg.norm(vector, axis=0)
    return np.stack([scalar + 1j * vector[0], vector[1] + 1j * vector[2]]).astype(np.complex64)


class AnisotropicChain:
    """An endless iterator of `GaugeField`, from unit links. `dims` are the even extents x, y, (z,) t.

    One update is a heat-bath sweep and an overrelaxation sweep. `thermalisation` and `separation` count updates.
    """

    def __init__(self, dims, beta, bare_anisotropy, *, seed=0, thermalisation=20, separation=2):
        assert all(extent % 2 == 0 for extent in dims), "the checkerboard update requires even extents"
        self.dims = tuple(dims)
        self.separation = separation
        self.rng = np.random.default_rng(seed)
        self.couplings = np.full((len(dims), len(dims)), beta / bare_anisotropy, np.float32)
        self.couplings[-1] = self.couplings[:, -1] = beta * bare_anisotropy
        sites = np.arange(np.prod(dims)).reshape(self.dims[::-1])
        self.forward = [np.roll(sites, -1, -1 - mu).ravel() for mu in range(len(dims))]
        self.backward = [np.roll(sites, 1, -1 - mu).ravel() for mu in range(len(dims))]
        parity = np.indices(sites.shape).sum(axis=0).ravel() % 2
        self.link_sets = [(mu, np.flatnonzero(parity == value)) for mu in range(len(dims)) for value in (0, 1)]
        self.links = np.zeros((len(dims), 2, sites.size), np.complex64)
        self.links[:, 0] = 1
        self.update_links(thermalisation)

    def __iter__(self):
        return self

    def __next__(self):
        self.update_links(self.separation)
        a, b = self.links.transpose(1, 2, 0)
        matrices = np.ascontiguousarray(np.stack([a, b, -b.conj(), a.conj()], axis=-1))
        return GaugeField(torch.from_numpy(matrices.reshape(*self.dims[::-1], len(self.dims), 2, 2)))

    def update_links(self, update_count):
        for heat_bath in (True, False) * update_count:
            for mu, sites in self.link_sets:
                staples = self.sum_staples(mu, sites)
                norm = np.linalg.norm(staples, axis=0)
                staples /= norm
                if heat_bath:
                    rotation = sample_matrices(self.rng, norm)
                else:
                    rotation = multiply_matrices(staples, get_adjoint(self.get_links(mu, sites)))
                self.links[mu][:, sites] = multiply_matrices(rotation, staples)

    def get_links(self, mu, sites):
        return self.links[mu].take(sites, axis=1)

    def sum_staples(self, mu, sites):
        """Return the sum of the three-link paths from `sites` to `sites` + mu, each times its plaquette's β_p."""
        total = np.zeros((2, len(sites)), np.complex64)
        for nu in range(len(self.dims)):
            if nu == mu:
                continue
            below = self.backward[nu][sites]
            upper = multiply_matrices(self.get_links(nu, sites), self.get_links(mu, self.forward[nu][sites]))
            upper = multiply_matrices(upper, get_adjoint(self.get_links(nu, self.forward[mu][sites])))
            lower = multiply_matrices(get_adjoint(self.get_links(nu, below)), self.get_links(mu, below))
            lower = multiply_matrices(lower, self.get_links(nu, self.forward[mu][below]))
            total += self.couplings[mu, nu] * (upper + lower)
        return total
