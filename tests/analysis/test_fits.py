import numpy as np
import pytest
from analysis import synthetic
from analysis.runs import build_block_diagonal, build_network_spec, build_run

from wilsonzoo.analysis import Estimate, Sector, spectrum
from wilsonzoo.analysis.averaging import compute_akaike_weights, compute_average_variance
from wilsonzoo.analysis.contamination import ContaminationPrior, Mixture, PriorSettings
from wilsonzoo.analysis.fits import estimate_markov_covariance
from wilsonzoo.analysis.jackknife import compute_jackknife_mean
from wilsonzoo.analysis.plateau import fit_plateau
from wilsonzoo.analysis.posterior import compute_posterior
from wilsonzoo.analysis.scale import compute_string_gap, estimate_spacing_from_force
from wilsonzoo.errors import InputError
from wilsonzoo.results.analyze import analyze

WILSON = PriorSettings(spacing=0.093, is_positive=True)
UNKNOWN_ACTION = PriorSettings(spacing=0.093)
HYBRID = Sector(5, "Pi_u")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit_masses(masses, errors, settings=WILSON, t0=0, correlation=0.5, sector=HYBRID, **options):
    """Return the fit of a level to exactly these effective `masses` and `errors`, which start at t = 0."""
    noise = np.random.default_rng(4).standard_normal((len(masses), 30))
    synthetic.apply_autocorrelation(noise, np.full(len(masses) - 1, correlation))
    noise = (noise - noise.mean(axis=1, keepdims=True)) / noise.std(axis=1, ddof=1, keepdims=True)
    logarithms = compute_jackknife_mean(masses + noise.T * errors * np.sqrt(30), 30)
    correlator = logarithms.with_values(np.exp(-np.pad(logarithms.values, [(0, 0), (1, 0)]).cumsum(axis=1)))
    return fit_plateau(correlator, t0, ContaminationPrior(settings, sector), **options)


def compute_masses(energy, amplitude, gap, point_count=7):
    t = np.arange(point_count + 1)
    return energy - np.diff(np.log1p(amplitude * np.exp(-gap * t)))


def test_akaike_average_reproduces_jay_and_neil():
    weights = compute_akaike_weights(np.array([30.85, 19.17, 20.23, 20.88, 22.22, 23.79]))
    values = np.array([1.587, 1.803, 1.89, 2.01, 1.98, 1.94])
    errors = np.array([0.032, 0.067, 0.11, 0.16, 0.17, 0.18])
    assert weights @ values == pytest.approx(1.885, abs=0.001)
    assert np.sqrt(compute_average_variance(weights, values, errors**2)) == pytest.approx(0.143, abs=0.001)


def test_akaike_fit_weights_constant_fits():
    plateau = fit_masses(compute_masses(1.2, 0.03, 1.0), 0.003 * 1.6 ** np.arange(7), method="aic")
    fits = plateau.windows
    weights = np.exp([-fit.chi2 / 2 - fit.window[0] for fit in fits])
    assert [fit.window for fit in fits] == [(t, 6) for t in range(6)]
    assert [fit.weight for fit in fits] == pytest.approx(weights / weights.sum())
    values, errors = np.transpose([fit.energy for fit in fits])
    variance = compute_average_variance(weights / weights.sum(), values, errors**2)
    assert plateau.energy.estimate == pytest.approx((np.average(values, weights=weights), np.sqrt(variance)))


def test_markov_covariance_keeps_near_entries_and_has_banded_inverse(rng):
    deviations = rng.standard_normal((10, 15))
    covariance = estimate_markov_covariance(deviations)
    near = abs(np.subtract.outer(range(15), range(15))) <= 2
    assert covariance[near] == pytest.approx((deviations.T @ deviations)[near], rel=1e-5)
    assert np.linalg.inv(covariance)[~near] == pytest.approx(0, abs=1e-10)


def test_posterior_matches_importance_sampling(rng):
    factors = 0.3 * rng.standard_normal((2, 4, 4))
    mixture = Mixture(np.log([0.7, 0.3]), np.ones(2), rng.uniform(0, 1, (2, 4)), factors @ factors.swapaxes(1, 2))
    masses = np.array([1.5, 1.1, 1.2])
    noise_covariance = np.diag([0.3, 0.4, 0.5]) ** 2
    components = rng.choice(2, 400_000, p=[0.7, 0.3])
    excess = mixture.means[components] + np.matvec(factors[components], rng.standard_normal((len(components), 4)))
    energies = rng.uniform(-3, 4, len(components))
    weights = np.exp(-((masses - energies[:, None] - excess[:, :3]) ** 2 / noise_covariance.diagonal()).sum(axis=1) / 2)

    posterior = compute_posterior(mixture, masses, noise_covariance)
    assert posterior.compute_excess() == pytest.approx(np.average(excess, 0, weights), abs=0.02)
    assert posterior.compute_excess_covariance() == pytest.approx(np.cov(excess[:, :3].T, aweights=weights), abs=0.02)
    for energy_factor, log_f_factor in ((1, 0), (2, -1)):
        values = energy_factor * energies + log_f_factor * excess[:, 3]
        marginal = posterior.compute_marginal(energy_factor, log_f_factor)
        assert marginal.value == pytest.approx(np.average(values, weights=weights), abs=0.03)
        assert np.average(abs(values - marginal.value) < marginal.error, weights=weights) == pytest.approx(
            0.68, abs=0.02
        )
        shifted_values = [
            compute_posterior(mixture, masses + shift, noise_covariance).compute_marginal(energy_factor, log_f_factor)[
                0
            ]
            for shift in 1e-6 * np.eye(3)
        ]
        assert marginal.gradient == pytest.approx(np.subtract(shifted_values, marginal.value) / 1e-6, abs=1e-4)


@pytest.mark.parametrize(("settings", "t0"), [(WILSON, 0), (UNKNOWN_ACTION, 1)])
def test_less_contamination_gives_smaller_error(settings, t0):
    errors = 0.002 * 1.6 ** np.arange(7)
    good, poor = (fit_masses(compute_masses(1.2, A, 0.6), errors, settings, t0).energy.estimate for A in (0.01, 0.3))
    assert good.error < 0.7 * poor.error
    assert abs(good.value - 1.2) < good.error
    assert abs(poor.value - 1.2) < poor.error


@pytest.mark.parametrize("correlation", [0, 0.6])
def test_late_dip_does_not_outweigh_early_points(correlation):
    """The masses are those of Σu⁻ at r = 8 and β = 6.281, whose energy is 1.06."""
    masses = np.array([1.097, 1.078, 1.073, 1.069, 1.068, 1.066, 1.057, 1.033, 0.932, 0.884, 0.978])
    errors = 1e-3 * np.array([1, 1.5, 2, 2, 2, 4, 8, 15, 22, 30, 50])
    energy = fit_masses(masses, errors, WILSON._replace(spacing=0.06), correlation=correlation).energy.estimate
    assert abs(energy.value - 1.064) < energy.error < 0.006


def test_first_mass_bounds_energy_with_positive_transfer_matrix():
    masses = np.array([1.321, 1.325, 1.37, 1.42, 1.45])
    energy = fit_masses(masses, np.array([0.007, 0.011, 0.022, 0.045, 0.09])).energy.estimate
    assert 1.29 < energy.value < 1.321
    assert energy.error < 0.015


def test_rising_mass_is_fitted_only_without_positivity():
    masses = 0.7 - 0.1 * np.exp(-2 * np.arange(7))
    errors = 1e-4 * 2.0 ** np.arange(7)
    energy = fit_masses(masses, errors, UNKNOWN_ACTION, t0=1).energy.estimate
    assert abs(energy.value - 0.7) < energy.error < 2e-3
    assert fit_masses(masses, errors, WILSON).reason == "no plateau"


def test_same_physics_gives_same_energy_on_finer_lattice():
    """The gap is 2.5/r0 at both spacings, and 0.2/a on the finer lattice."""
    for spacing, point_count in ((0.1, 6), (0.04, 15)):
        scale = spacing / 0.1
        masses = compute_masses(1.2 * scale, 0.3, 0.5 * scale, point_count)
        errors = 0.002 * scale * 1.6 ** (scale * np.arange(point_count))
        energy = fit_masses(masses, errors, WILSON._replace(spacing=spacing)).energy.estimate
        assert abs(energy.value / scale - 1.2) < energy.error / scale < 0.025


def test_slow_decline_of_good_operator_does_not_suggest_very_close_state():
    """The masses are those of the ground state at r = 7 and β = 6.5, from `lines-su3` and from `ape`."""
    errors = 1e-3 * np.array([0.5, 0.8, 1.2, 1.2, 1.2, 1.8, 2.4, 2.4])
    network, ape = (
        fit_masses(
            np.array([*early_masses, 0.6211, 0.6200, 0.6196, 0.6204, 0.6196]),
            errors,
            WILSON._replace(spacing=0.045),
            correlation=0.85,
            sector=Sector(7, "Sigma_g+"),
        ).energy.estimate
        for early_masses in ([0.62766, 0.62513, 0.6234], [0.63358, 0.62643, 0.6239])
    )
    assert network.error < 2 * ape.error
    assert abs(network.value - ape.value) < ape.error


def test_high_states_do_not_hide_close_state():
    t = np.arange(8)
    masses = 0.7 - np.diff(np.log(1 + 0.5 * np.exp(-0.2 * t) + 0.1 * np.exp(-1.5 * t)))
    errors = 3e-4 * 2.0 ** np.arange(7)
    energy = fit_masses(masses, errors, WILSON._replace(spacing=0.04), sector=Sector(1)).energy.estimate
    assert abs(energy.value - 0.7) < energy.error


def test_higher_channels_allow_for_close_state_like_excited_levels():
    times = tuple(range(5))
    lowest, delta, excited = (
        ContaminationPrior(WILSON, Sector(5, channel), n).build_mixture(times).log_weights
        for channel, n in (("Pi_u", 0), ("Delta_g", 0), ("Pi_u", 1))
    )
    assert np.array_equal(delta, excited)
    assert not np.array_equal(delta, lowest)


@pytest.mark.parametrize(("spacing", "is_short"), [(0.045, True), (0.093, False)])
def test_steep_drop_note_measures_signal_length_in_physical_units(rng, spacing, is_short):
    theory = synthetic.build_single_operator([0.6, 1.0, 2.4], [0.5, 0.15, 0.35])
    result = spectrum({1: theory.sample(rng, 30, t_max=5, noise=1e-3)}, t0=0, states=1, spacing=spacing)
    assert result.levels[0].energy is not None
    assert any("has only 5 effective masses" in note for note in result.notes) == is_short


def test_string_gap_has_known_limits():
    assert compute_string_gap(0, 0.5, 0) == pytest.approx(4.12, abs=0.01)
    assert compute_string_gap(1000, 0.1, 1) == pytest.approx(2 * np.pi / 1000, rel=1e-3)


@pytest.mark.parametrize(("r0", "anisotropy"), [(4, 1), (12, 1), (4, 3)])
def test_force_gives_spacing(r0, anisotropy):
    energies = {r: Estimate((0.6 + 1.39 * r / r0**2 - 0.26 / r) / anisotropy, 1e-4) for r in range(1, r0 + 1)}
    assert estimate_spacing_from_force(energies, anisotropy) == pytest.approx(0.5 / r0, rel=0.05)


def test_coulomb_force_gives_no_spacing():
    assert estimate_spacing_from_force({r: Estimate(0.6 + 0.009 * r - 0.26 / r, 1e-4) for r in (1, 2, 3)}) is None


def build_two_channel_run(rng, **measurement_fields):
    """Return a run with r0/a = 4, whose Πu gap is 0.5 at every r."""
    r = np.arange(1, 7)
    ground, hybrid = (
        synthetic.sample_static_pair(rng, offset + 1.37 * r / 16 - 0.28 / r, 40, t_max=6, noise=1e-4)
        for offset in (0.6, 1.1)
    )
    counts = {"Sigma_g+": 1, "Pi_u": 1}
    spec = build_network_spec(counts, counts)
    return build_run(build_block_diagonal(ground, hybrid), spec=spec, **measurement_fields)


def test_run_without_coupling_takes_spacing_from_force_and_scales_gaps(rng):
    result = analyze(build_two_channel_run(rng, wilson_beta=None))
    saved = result.to_dict()
    assert (saved["fit_method"], saved["prior_spacing"]) == ("spectral", pytest.approx(0.125, rel=0.05))
    for level in result.get_level_series(channel="Pi_u"):
        assert level.gap_r0.value == pytest.approx(level.gap.value * result.potential.r0.value)
        assert abs(level.gap_r0.value - 2) < 3 * level.gap_r0.error < 0.3
    assert saved["levels"][0]["gap_r0"] is None


def test_run_takes_spacing_from_wilson_coupling(rng):
    result = analyze(build_two_channel_run(rng, wilson_beta=5.8), fit="aic")
    assert result.prior_settings == (pytest.approx(0.5 / 3.665, rel=1e-3), 1, True)
    assert all(fit.gap is None for level in result.levels for fit in level.windows)


def test_hyp_run_omits_forces_of_overlapping_lines(rng):
    potential = analyze(build_two_channel_run(rng, temporal_links="hyp2")).potential
    assert [force.r for force in potential.forces] == [4, 5, 6]
    assert "force/r3" not in potential.samples
    assert "overlap" in potential.reasons["forces"]


def test_ratio_gives_gap_if_noise_is_shared(rng):
    pulls = []
    for _ in range(20):
        shared_factor = np.exp(-0.02 * np.pad(rng.standard_normal((60, 8)), [(0, 0), (1, 0)]).cumsum(axis=1))
        towers = {"Sigma_g+": synthetic.draw_tower(rng, 0.6, 0.002), "Pi_u": synthetic.draw_tower(rng, 1.0, 0.02)}
        correlators = {
            (3, channel): synthetic.build_single_operator(*tower).sample(rng, 60, noise=2e-4)
            * shared_factor[..., None, None]
            for channel, tower in towers.items()
        }
        hybrid = spectrum(correlators, t0=0, states=1, spacing=0.11, is_positive=True).levels[1]
        if hybrid.gap_method == "ratio":
            assert hybrid.gap.error < hybrid.energy.error
            pulls.append((hybrid.gap.value - 0.4) / hybrid.gap.error)
    assert len(pulls) > 10
    assert np.sqrt(np.mean(np.square(pulls))) < 1.3


@pytest.mark.parametrize("options", [{"fit": "AIC"}, {"spacing": 0}, {"spacing": np.nan}, {"spacing": "0.1"}])
def test_spectrum_rejects_invalid_fit_option(options):
    with pytest.raises(InputError, match=f"`{next(iter(options))}=`"):
        spectrum({1: np.ones((12, 4, 1, 1))}, t0=0, states=1, **options)
