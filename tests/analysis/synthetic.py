"""Correlation matrices with known energies, shaped like those of Wilson loops.

Each scenario draws its own energies, gaps, overlaps and noise, so that a coverage is an average over them.
"""

from dataclasses import dataclass

import numpy as np


@dataclass
class Theory:
    """States of known energy, their overlaps [state, operator] with orthonormal operators, and the basis measured."""

    energies: np.ndarray
    overlaps: np.ndarray
    mixing: np.ndarray
    norms: np.ndarray | float = 1.0
    """The sign of each state's norm."""

    @property
    def levels(self):
        """The lowest state of each orthonormal operator: the levels that this basis can find."""
        return np.sort(self.energies[(self.overlaps != 0).argmax(axis=0)])

    def compute_exact_correlators(self, t_max):
        """Return the exact C [t, i, j] of the orthonormal operators."""
        decay = self.norms * np.exp(-np.outer(np.arange(t_max + 1), self.energies))
        return np.einsum("si,ts,sj->tij", self.overlaps.conj(), decay, self.overlaps)

    def sample(self, rng, configuration_count, t_max=8, noise=None, chain=0.0):
        """Return C [configuration, t, i, j] with noise of equal size at every t and in every element.

        `chain` is the correlation between consecutive configurations.
        """
        noise = rng.uniform(1e-3, 5e-3) if noise is None else noise
        shape = (configuration_count, t_max + 1, *self.mixing.shape)
        fluctuation = rng.standard_normal(shape)
        if np.iscomplexobj(self.mixing):
            fluctuation = fluctuation + 1j * rng.standard_normal(shape)
        fluctuation[:, 0] = (fluctuation[:, 0] + fluctuation[:, 0].conj().swapaxes(1, 2)) / 2
        apply_autocorrelation(fluctuation.swapaxes(0, 1), 0.4 + rng.uniform(0.3, 0.55) * 0.85 ** np.arange(t_max))
        if chain:
            apply_autocorrelation(fluctuation, np.full(configuration_count - 1, chain))
        return self.mixing.conj().T @ (self.compute_exact_correlators(t_max) + noise * fluctuation) @ self.mixing


def apply_autocorrelation(series, neighbour_correlations):
    """Convert the white noise `series` in place into a Markov process along axis 0."""
    for step, rho in enumerate(neighbour_correlations, start=1):
        series[step] = rho * series[step - 1] + np.sqrt(1 - rho**2) * series[step]


def apply_vacuum_noise(rng, correlators, noise):
    """Return `correlators` [configuration, t, i, j] with fluctuations of m_eff(t) of size `noise` × √(t + 1).

    Such slowly growing noise dominates the early times of runs with multihit or HYP links.
    """
    configuration_count, time_count = correlators.shape[:2]
    fluctuation = rng.standard_normal((time_count, configuration_count))
    apply_autocorrelation(fluctuation, np.full(time_count - 1, 0.8))
    factors = 1 - noise * np.cumsum(np.sqrt(np.arange(time_count)) * fluctuation.T, axis=1)
    return correlators * factors[..., None, None]


def draw_tower(rng, energy, excess):
    """Return the energies and weights of one operator whose m_eff(0) lies `excess` above its lowest state."""
    gaps = np.array([0, 0.4, 1.0, 2.0]) + rng.uniform(0.55, 1.1)
    fractions = rng.dirichlet([2, 2, 2, 2])
    contamination = (1 - np.exp(-excess)) / (fractions @ (1 - np.exp(-gaps)))
    return energy + np.r_[0, gaps], np.r_[1 - contamination, contamination * fractions]


def build_single_operator(energies, weights):
    return Theory(np.asarray(energies), np.sqrt(weights)[:, None], np.array([[1.7]]))


def draw_good_operator(rng):
    return build_single_operator(*draw_tower(rng, rng.uniform(0.4, 1.05), rng.uniform(0.002, 0.025)))


def draw_fine_lattice_operator(rng, gap_scale=0.55):
    """Return a good operator whose gaps are scaled by `gap_scale`. By default the lowest is 0.3 to 0.6."""
    energies, weights = draw_tower(rng, rng.uniform(0.4, 0.8), rng.uniform(0.005, 0.03))
    return build_single_operator(energies[0] + gap_scale * (energies - energies[0]), weights)


def draw_close_state_operator(rng):
    """Return an operator with a large admixture of a state only 0.15 to 0.4 higher, so that m_eff converges slowly."""
    excited_weight = rng.uniform(0.1, 0.6)
    return build_single_operator(
        rng.uniform(0.4, 1.0) + np.array([0, rng.uniform(0.15, 0.4)]), [1 - excited_weight, excited_weight]
    )


def draw_close_state_tower(rng):
    """Return an operator with a close state, in which high states raise m_eff(0) by another 0.02 to 0.1."""
    close = draw_close_state_operator(rng)
    energies, weights = draw_tower(rng, close.energies[0], rng.uniform(0.02, 0.1))
    return build_single_operator(
        np.r_[close.energies, energies[1:]], np.r_[weights[0] * close.overlaps[:, 0] ** 2, weights[1:]]
    )


def draw_close_state_basis(rng):
    """Return a good operator for the ground state, and one for the next level that mixes in a close state."""
    upper = draw_close_state_operator(rng)
    ground = draw_tower(rng, upper.energies[0] - rng.uniform(0.3, 0.39), rng.uniform(0.002, 0.008))
    towers = [ground, (upper.energies, upper.overlaps[:, 0] ** 2)]
    return build_from_towers(towers, np.eye(2) + 0.2 * rng.standard_normal((2, 2)))


def draw_string_operator(rng, spacing, gap, excess_range, concentrations=(1, 1, 1, 1, 2)):
    """Return an operator at `spacing` fm whose excited states are those of a string, and one at the cutoff.

    The lowest gap is within 25% of `gap`, in units of 1/r0. m_eff(0) − E is in `excess_range` at 0.093 fm, and
    `concentrations` are the Dirichlet parameters of the states' shares in it.
    """
    scale = spacing / 0.093
    gaps = np.r_[gap * spacing / 0.5 * rng.uniform(0.8, 1.25) * np.array([1, 1.8, 2.5, 3.1]), rng.uniform(2, 3)]
    drops = rng.dirichlet(concentrations) * scale * np.exp(rng.uniform(*np.log(excess_range)))
    weights = np.r_[1, drops / (1 - np.exp(-gaps))]
    energy = 0.4 + scale * rng.uniform(0.3, 0.9)
    return build_single_operator(energy + np.r_[0, gaps], weights / weights.sum())


def draw_poor_operator(rng):
    """Return an excited level that has only 20% to 60% of C(0), most of the rest being a state 0.3 to 0.6 higher."""
    fraction = rng.uniform(0.2, 0.6)
    gaps = rng.uniform(0.3, 0.6) * np.array([0, 1, 2, 4])
    weights = np.r_[fraction, (1 - fraction) * rng.dirichlet([6, 2, 1])]
    return build_single_operator(rng.uniform(0.9, 1.3) + gaps, weights)


def add_negative_norm_state(rng, theory):
    """Return the single-operator `theory` with a term of negative norm at the cutoff, as an improved action has."""
    energies = np.r_[theory.energies, theory.energies[0] + rng.uniform(1.4, 2.5)]
    overlaps = np.vstack([theory.overlaps, [[np.exp(rng.uniform(*np.log([0.05, 0.5])))]]])
    return Theory(energies, overlaps, theory.mixing, norms=np.r_[np.ones(len(theory.energies)), -1])


def draw_straight_line(rng):
    """Return an operator dominated by high states: m_eff(0) − E is 0.6 to 1.9, and falls about threefold per step."""
    gaps = np.array([0, 0.4, 1.0, 2.0]) + rng.uniform(0.7, 1.1)
    ground = np.exp(-rng.uniform(0.8, 2.6))
    fractions = rng.dirichlet([3, 6, 10, 10]) * ground ** -np.array([0, 0.1, 0.3, 0.7])
    return build_single_operator(
        rng.uniform(0.6, 1.05) + np.r_[0, gaps], np.r_[ground, (1 - ground) * fractions / fractions.sum()]
    )


def build_from_towers(towers, mixing):
    """Return a theory whose orthonormal operators each couple to one of the `towers` (energies, weights)."""
    overlaps = [
        np.outer(np.sqrt(weights), unit) for (_, weights), unit in zip(towers, np.eye(len(towers)), strict=True)
    ]
    return Theory(np.concatenate([energies for energies, _ in towers]), np.concatenate(overlaps), mixing)


def draw_smearing_basis(rng, operators=7):
    """Return nearly parallel operators, cond C(0) = 1e7 to 1e11, that span one good state and several poor ones."""
    ground = rng.uniform(0.4, 1.05)
    towers = [draw_tower(rng, ground, rng.uniform(0.005, 0.02))]
    towers += [draw_tower(rng, ground + 0.8 + 0.4 * n, 0.15) for n in range(operators - 1)]
    left = np.linalg.qr(np.eye(operators) + 0.3 * rng.standard_normal((operators, operators)))[0]
    right = np.linalg.qr(np.vander(np.linspace(-1, 1, operators), increasing=True))[0]
    return build_from_towers(towers, left * np.logspace(0, -rng.uniform(3.5, 5.5), operators) @ right.T)


def draw_hybrid(rng, gap_scale=1.0, operators=3):
    """Return heavy levels with m_eff(0) − E of 0.05 to 0.3, whose signal ends by t = 4 to 8."""
    lowest = rng.uniform(0.9, 1.5)
    towers = [draw_tower(rng, lowest + 0.5 * n, rng.uniform(0.05, 0.3)) for n in range(operators)]
    towers = [(energies[0] + gap_scale * (energies - energies[0]), weights) for energies, weights in towers]
    return build_from_towers(towers, np.eye(operators) + 0.2 * rng.standard_normal((operators, operators)))


def draw_fine_lattice_hybrid(rng):
    """Return heavy levels whose lowest gap is only 0.35 to 0.7."""
    return draw_hybrid(rng, 0.65)


def draw_network_basis(rng, operators=6):
    """Return nearly orthogonal complex operators: a ground state, an exact doublet, and more levels close above."""
    ground = rng.uniform(0.4, 1.05)
    doublet = ground + rng.uniform(0.3, 0.6)
    third = doublet + rng.uniform(0.04, 0.12)
    towers = [draw_tower(rng, ground, rng.uniform(0.002, 0.008))]
    towers += [draw_tower(rng, doublet, excess) for excess in rng.uniform(0.02, 0.05) + rng.uniform(0, 0.005, 2)]
    towers += [draw_tower(rng, third + 0.12 * n, rng.uniform(0.04, 0.07)) for n in range(operators - 3)]
    perturbation = rng.standard_normal((operators, operators, 2)) @ [0.05, 0.05j]
    return build_from_towers(towers, np.eye(operators) + perturbation)


def sample_open_correlators(
    rng, configuration_count, times=32, t_max=4, *, size=0.05, length=1.5, noise=3e-3, separations=1, energy=0.6
):
    """Return one operator's C [configuration, r, source, t, 1, 1] on `times` slices with open boundaries.

    At a boundary the energy is higher by `size`, and this effect decays over `length` slices.
    """
    steps = np.arange(times + t_max) + 0.5
    effect = size * (np.exp(-steps / length) + np.exp(-abs(times - 1 - steps) / length))
    fluctuation = rng.standard_normal((len(steps), configuration_count, separations))
    apply_autocorrelation(fluctuation, np.full(len(steps) - 1, 0.4))
    local = (energy + effect[:, None, None] + noise * fluctuation).transpose(1, 2, 0)
    action = np.concatenate([0 * local[..., :1], local.cumsum(axis=-1)], axis=-1)
    source = np.arange(times)[:, None]
    t = np.arange(t_max + 1)
    return np.where(source + t < times, np.exp(action[..., source] - action[..., source + t]), 0)[..., None, None]


def sample_static_pair(rng, energies, configuration_count, t_max=10, noise=1e-3):
    """Return C [configuration, r, t, 1, 1] of one good operator per r, with noise that is correlated between r."""
    gaps = draw_tower(rng, 0, 1e-3)[0][1:]
    fractions = rng.dirichlet([2, 2, 2, 2])
    fluctuation = rng.standard_normal((len(energies), t_max + 1, configuration_count))
    apply_autocorrelation(fluctuation, np.full(len(energies) - 1, 0.7))
    apply_autocorrelation(fluctuation.swapaxes(0, 1), np.full(t_max, 0.75))
    fluctuation[:, 0] = 0
    excited = np.exp(-np.outer(np.arange(t_max + 1), gaps)) @ fractions
    excited_weight = 0.004 * np.arange(1, len(energies) + 1)[:, None]
    C = np.exp(-np.outer(energies, np.arange(t_max + 1))) * (1 - excited_weight + excited_weight * excited)
    return np.moveaxis(C[..., None] + noise * fluctuation, -1, 0)[..., None, None]
