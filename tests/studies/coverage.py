"""How often the true energy lies within the quoted error.

PYTHONPATH=tests python -m studies.coverage SEED TRIALS [aic]
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from analysis import synthetic

from wilsonzoo.analysis import spectrum


class Scenario(NamedTuple):
    draw_theory: Callable[[np.random.Generator], synthetic.Theory]
    configuration_count: int
    level_count: int = 1
    t0: int = 0
    autocorrelation: float = 0.0
    noise_range: tuple[float, float] = (1e-3, 5e-3)
    spacing: float | None = 0.093
    """The lattice spacing in fm that the fit is told."""
    channel: str | None = None
    t_max: int = 8
    is_positive: bool = True
    vacuum_noise: float = 0.0
    """The standard deviation of m_eff(0) on one configuration from `synthetic.apply_vacuum_noise`."""


def draw_improved_action_operator(rng):
    return synthetic.add_negative_norm_state(rng, synthetic.draw_good_operator(rng))


def build_string_scenario(configuration_count, spacing, channel=None, **fields):
    """Return a scenario with the gaps and the contamination that are measured for Σg⁺, or for a hybrid `channel`."""
    gap, excess_range = (2.0, (0.01, 0.1)) if channel else (4.0, (0.001, 0.02))
    draw_theory = partial(synthetic.draw_string_operator, spacing=spacing, gap=gap, excess_range=excess_range)
    noise_range = (3e-3, 1e-2) if channel else (1e-3, 5e-3)
    t_max = 16 if spacing < 0.05 else 8
    return Scenario(
        draw_theory, configuration_count, noise_range=noise_range, spacing=spacing, channel=channel, t_max=t_max
    )._replace(**fields)


def build_trained_scenario(configuration_count, spacing, channel=None):
    """Return a string scenario with the noise of multihit links, and an operator that has mostly the lowest states."""
    scenario = build_string_scenario(configuration_count, spacing, channel)
    return scenario._replace(
        draw_theory=partial(scenario.draw_theory, concentrations=(4, 2, 1, 0.5, 0.5)),
        noise_range=(3e-4, 1.5e-3) if channel else (2e-5, 1e-4),
        vacuum_noise=0.015 if channel else 0.05 * spacing,
    )


LOW_NOISE = (3e-4, 1.5e-3)
HYBRID = {"noise_range": LOW_NOISE, "channel": "Pi_u"}
UNKNOWN_ACTION = {"t0": 1, "is_positive": False}
SCENARIOS = {
    "good operator, 20": Scenario(synthetic.draw_good_operator, 20),
    "good operator, 400": Scenario(synthetic.draw_good_operator, 400),
    "straight line, 25": Scenario(synthetic.draw_straight_line, 25, noise_range=LOW_NOISE),
    "straight line, 400": Scenario(synthetic.draw_straight_line, 400, noise_range=LOW_NOISE),
    "smearing levels, 20": Scenario(synthetic.draw_smearing_basis, 20),
    "smearing levels, t0 = 1, 200": Scenario(synthetic.draw_smearing_basis, 200, **UNKNOWN_ACTION),
    "network, 25": Scenario(synthetic.draw_network_basis, 25, level_count=4),
    "network, 200": Scenario(synthetic.draw_network_basis, 200, level_count=4, noise_range=(1e-3, 2e-3)),
    "chain with correlation 0.4, 25": Scenario(synthetic.draw_good_operator, 25, autocorrelation=0.4),
    "chain with correlation 0.8, 300": Scenario(synthetic.draw_good_operator, 300, autocorrelation=0.8),
    "chain with correlation 0.9, 1000": Scenario(synthetic.draw_good_operator, 1000, autocorrelation=0.9),
    "chain with correlation 0.9, 200": Scenario(synthetic.draw_good_operator, 200, autocorrelation=0.9),
    "fine lattice, 25": Scenario(synthetic.draw_fine_lattice_operator, 25, spacing=0.051),
    "fine lattice, 400": Scenario(synthetic.draw_fine_lattice_operator, 400, noise_range=LOW_NOISE, spacing=0.051),
    "hybrid, 30": Scenario(synthetic.draw_hybrid, 30, spacing=0.136, **HYBRID),
    "hybrid, 400": Scenario(synthetic.draw_hybrid, 400, spacing=0.136, **HYBRID),
    "hybrid on a fine lattice, 30": Scenario(synthetic.draw_fine_lattice_hybrid, 30, spacing=0.088, **HYBRID),
    "hybrid on a fine lattice, 400": Scenario(synthetic.draw_fine_lattice_hybrid, 400, spacing=0.088, **HYBRID),
    "string, 100": build_string_scenario(100, 0.093),
    "string hybrid, 100": build_string_scenario(100, 0.093, "Pi_u"),
    "string hybrid, t0 = 1, 100": build_string_scenario(100, 0.093, "Pi_u", **UNKNOWN_ACTION),
    "string at 0.04 fm, 100": build_string_scenario(100, 0.04),
    "string hybrid at 0.04 fm, 30": build_string_scenario(30, 0.04, "Pi_u"),
    "string hybrid at 0.04 fm, 400": build_string_scenario(400, 0.04, "Pi_u"),
    "improved action, t0 = 1, 200": Scenario(draw_improved_action_operator, 200, **UNKNOWN_ACTION),
    "poor operator, 100": Scenario(synthetic.draw_poor_operator, 100, channel="Pi_u"),
    "close state at 0.04 fm, 25": Scenario(synthetic.draw_close_state_operator, 25, spacing=0.04),
    "close state at 0.04 fm, 400": Scenario(synthetic.draw_close_state_operator, 400, spacing=0.04),
    "close state above level 1, 25": Scenario(synthetic.draw_close_state_basis, 25, level_count=2),
    "close state above level 1, 400": Scenario(synthetic.draw_close_state_basis, 400, level_count=2),
    "close state below the string gap, 25": Scenario(synthetic.draw_close_state_operator, 25, channel="Pi_u"),
    "close state below the string gap, 400": Scenario(synthetic.draw_close_state_operator, 400, channel="Pi_u"),
    "close state, unknown spacing, 25": Scenario(synthetic.draw_close_state_operator, 25, spacing=None),
    "close state, unknown spacing, 400": Scenario(synthetic.draw_close_state_operator, 400, spacing=None),
    "good operator, unknown spacing, 100": Scenario(synthetic.draw_good_operator, 100, spacing=None),
    "chain with correlation 0.67, 25": Scenario(synthetic.draw_good_operator, 25, autocorrelation=0.67),
    "multihit, 100": build_trained_scenario(100, 0.093),
    "multihit at 0.045 fm, 10": build_trained_scenario(10, 0.045),
    "multihit hybrid, 100": build_trained_scenario(100, 0.093, "Pi_u"),
    "multihit hybrid at 0.06 fm, 100": build_trained_scenario(100, 0.06, "Pi_u"),
    "close state and high states at 0.04 fm, 100": Scenario(synthetic.draw_close_state_tower, 100, spacing=0.04),
    "close state and high states in Delta_g, 100": Scenario(synthetic.draw_close_state_tower, 100, channel="Delta_g"),
}


class Coverage(NamedTuple):
    """The fraction of trials that give an energy, and the distribution of the pulls of those energies."""

    energy_fraction: float
    within_1_sigma: float
    within_2_sigma: float
    within_3_sigma: float
    mean_pull: float


def sample_pulls(scenario, seed, trial_count, fit="spectral"):
    """Return (energy − true energy) / error as [level, trial], with NaN where the fit gives no energy."""
    rng = np.random.default_rng(seed)
    pulls = np.full((scenario.level_count, trial_count), np.nan)
    for trial in range(trial_count):
        theory = scenario.draw_theory(rng)
        noise = rng.uniform(*scenario.noise_range)
        data = theory.sample(rng, scenario.configuration_count, scenario.t_max, noise, scenario.autocorrelation)
        if scenario.vacuum_noise:
            data = synthetic.apply_vacuum_noise(rng, data, scenario.vacuum_noise)
        result = spectrum(
            {(1, scenario.channel): data},
            t0=scenario.t0,
            states=scenario.level_count,
            fit=fit,
            spacing=scenario.spacing,
            is_positive=scenario.is_positive,
        )
        for level in result.levels:
            if level.energy is not None:
                pulls[level.n, trial] = (level.energy.value - theory.levels[level.n]) / level.energy.error
    return pulls


def compute_coverage(pulls):
    """Return the `Coverage` of one level's `pulls` [trial]."""
    finite_pulls = pulls[np.isfinite(pulls)]
    fractions = [np.mean(abs(finite_pulls) < sigma_count) for sigma_count in (1, 2, 3)]
    return Coverage(len(finite_pulls) / len(pulls), *fractions, finite_pulls.mean())


if __name__ == "__main__":
    seed, trial_count = map(int, sys.argv[1:3])
    print("scenario, configurations | n | energy given | within 1σ | within 2σ | within 3σ | mean pull")
    for name, scenario in SCENARIOS.items():
        for n, pulls in enumerate(sample_pulls(scenario, [seed, *name.encode()], trial_count, *sys.argv[3:])):
            *fractions, mean_pull = compute_coverage(pulls)
            print(name, n, *(f"{fraction:.0%}" for fraction in fractions), f"{mean_pull:+.1f}", sep=" | ")
