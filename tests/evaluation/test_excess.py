"""A model's quality from synthetic runs, whose excited-state contamination (excess) is known."""

from collections import defaultdict

import numpy as np
import pytest
from analysis import synthetic
from analysis.runs import build_block_diagonal, build_network_spec, build_run

from wilsonzoo.cards.render import render_readme
from wilsonzoo.errors import InputError
from wilsonzoo.evaluation.quality import compute_lines_quality
from wilsonzoo.results.analyze import analyze
from wilsonzoo.runs.binning import binned
from wilsonzoo.runs.run import Run
from wilsonzoo.schemas.model import ModelConfig

GROUND_ENERGY = 0.7
HYBRID_ENERGY = 1.1
CHANNEL_COUNTS = {"Sigma_g+": 1, "Pi_u": 1}
TWO_CHANNEL_SPEC = build_network_spec(CHANNEL_COUNTS, CHANNEL_COUNTS)


@pytest.fixture
def rng():
    return np.random.default_rng(6)


def sample_correlators(rng, energy, excesses, count=60, noise=3e-4):
    """Return an array [configuration, r, t, 1, 1] for each of `excesses`. They share most of their noise."""
    single_state = synthetic.build_single_operator([energy], [1.0])
    shared_noise = single_state.sample(rng, count, noise=noise) - 1.7**2 * single_state.compute_exact_correlators(8)
    theories = (synthetic.build_single_operator(*synthetic.draw_tower(rng, energy, excess)) for excess in excesses)
    return [(shared_noise + theory.sample(rng, count, noise=noise / 5))[:, None] for theory in theories]


def build_runs(rng, model_excess=0.005, **run_fields):
    """Return the runs "model", "ape" and "straight". The last has no hybrid channel."""
    model, ape, straight = sample_correlators(rng, GROUND_ENERGY, (model_excess, 0.012, 0.6))
    model_hybrid, ape_hybrid = sample_correlators(rng, HYBRID_ENERGY, (0.06, 0.15))
    return {
        "model": build_run(build_block_diagonal(model, model_hybrid), spec=TWO_CHANNEL_SPEC, **run_fields),
        "ape": build_run(build_block_diagonal(ape, ape_hybrid), spec=TWO_CHANNEL_SPEC, **run_fields),
        "straight": build_run(straight, **run_fields),
    }


def subsample_baselines(runs, stride):
    fingerprints = [record.origin.fingerprint for record in runs["model"].in_order()[::stride]]
    return {name: run if name == "model" else run.only(fingerprints) for name, run in runs.items()}


@pytest.mark.parametrize("stride", [1, 3])
def test_errors_cover_excesses_and_ratio(rng, stride):
    pulls_by_quantity = defaultdict(list)
    for _ in range(60):
        levels = compute_lines_quality(subsample_baselines(build_runs(rng), stride)).levels
        for level, (model_excess, ape_excess) in zip(levels, [(0.005, 0.012), (0.06, 0.15)], strict=True):
            quantities = {
                "model": (level.operators["model"].excess, model_excess),
                "ape": (level.operators["ape"].excess, ape_excess),
                "ratio": (level.ratio_to_ape, model_excess / ape_excess),
            }
            for name, (measured, expected) in quantities.items():
                if measured:
                    pulls_by_quantity[level.channel, name].append((measured[0] - expected) / measured[1])
    assert len(pulls_by_quantity) == 6
    for pulls in pulls_by_quantity.values():
        assert len(pulls) > 54
        assert 0.6 < np.mean(np.abs(pulls) < 1) < 0.95
        # The prior allows for gaps below those of these towers, which lowers E by about half its error.
        assert abs(np.mean(pulls)) < 0.8


def test_common_energy_is_independent_of_first_mass(rng):
    runs = build_runs(rng)
    ground, hybrid = compute_lines_quality(runs).levels
    assert ground.energy_from == "model"
    assert set(hybrid.operators) == {"model", "ape"}
    for operator in ground.operators.values():
        assert operator.first_mass[0] - operator.excess[0] == pytest.approx(ground.energy[0])
    assert ground.difference_to_ape[1] < ground.operators["model"].first_mass[1] / 2
    assert hybrid.gap[0] == pytest.approx(HYBRID_ENERGY - GROUND_ENERGY, abs=0.01)
    for record in runs["model"].records.values():
        record.arrays["correlators"][:, 0] *= 1.002
    shifted = compute_lines_quality(runs).levels[0]
    assert shifted.energy == pytest.approx(ground.energy)
    assert shifted.operators["model"].excess[0] == pytest.approx(ground.operators["model"].excess[0] + np.log(1.002))


def test_excess_uses_all_configurations_and_differences_use_shared(rng):
    full_runs = build_runs(rng)
    mixed_runs = subsample_baselines(full_runs, 3)
    shared_runs = mixed_runs | {"model": full_runs["model"].only(mixed_runs["ape"].records)}
    full, mixed, shared = (
        compute_lines_quality(runs, blocks=20).levels[1] for runs in (full_runs, mixed_runs, shared_runs)
    )
    assert mixed.operators["model"].excess == pytest.approx(full.operators["model"].excess)
    assert mixed.gap == pytest.approx(full.gap)
    assert mixed.difference_to_ape == pytest.approx(shared.difference_to_ape)
    for name in ("model", "ape"):
        assert mixed.operators[name].energy == shared.operators[name].energy


def test_better_baseline_gives_common_energy(rng):
    ground = compute_lines_quality(build_runs(rng, model_excess=0.04)).levels[0]
    assert ground.energy_from == "ape"
    assert ground.ratio_to_ape[0] > 2


def test_subsampled_baseline_does_not_replace_missing_plateau(rng):
    runs = build_runs(rng)
    for record in runs["model"].records.values():
        record.arrays["correlators"][:, 5:] *= 1.1 ** np.arange(1, 5)[:, None, None] ** 2
    assert compute_lines_quality(runs).levels[0].energy_from == "ape"
    assert compute_lines_quality(subsample_baselines(runs, 3)).levels[0].energy is None


def test_levels_without_channels_match_ground_state_and_doublet(rng):
    model_ground, ape_ground = sample_correlators(rng, GROUND_ENERGY, (0.005, 0.012))
    *model_doublet, ape_hybrid = sample_correlators(rng, HYBRID_ENERGY, (0.06, 0.09, 0.15))
    (model_excited,) = sample_correlators(rng, 1.4, [0.1])
    runs = {
        "model": build_run(
            build_block_diagonal(model_ground, *model_doublet, model_excited), spec=build_network_spec(4, 4)
        ),
        "ape": build_run(build_block_diagonal(ape_ground, ape_hybrid), spec=TWO_CHANNEL_SPEC),
    }
    levels = compute_lines_quality(runs).levels
    assert [(level.channel, level.n) for level in levels] == [(None, n) for n in range(4)]
    assert [level.compared_with for level in levels] == ["Sigma_g+", "Pi_u", "Pi_u", None]
    assert levels[1].energy == levels[2].energy
    for (ratio, error), expected in zip((level.ratio_to_ape for level in levels[1:3]), (0.4, 0.6), strict=True):
        assert abs(ratio - expected) < 2 * error < 0.2
    assert levels[3].ratio_to_ape is None
    assert list(levels[3].operators) == ["model"]


def test_card_reports_overlap_loss_at_other_couplings(rng):
    trained = compute_lines_quality(build_runs(rng))
    transferred = compute_lines_quality(build_runs(rng, model_excess=0.04, wilson_beta=5.8))
    text = render_readme(ModelConfig(name="m", spec=TWO_CHANNEL_SPEC, quality=[transferred, trained]), "m")
    assert text.count("**Πu, n = 0**") == 1
    row = next(line for line in text.partition("Away from β = 6.0")[2].splitlines() if line.startswith("| Σg⁺"))
    loss = trained.levels[0].operators["model"].overlap[0] - transferred.levels[0].operators["model"].overlap[0]
    assert float(row.split("|")[4].partition("(")[0]) == pytest.approx(loss, abs=1e-3)
    assert loss > 0.03


@pytest.mark.parametrize("reweighted", [False, True])
def test_binning_preserves_results(rng, tmp_path, reweighted):
    run = build_runs(rng, names=[f"r{index // 40}/cfg.{index}" for index in range(60)])["model"]
    expected = analyze(run, weights=rng.uniform(0.5, 1.5, 60) if reweighted else None, blocks=15)
    binned(run, 4, tmp_path)
    actual = analyze(Run.open(tmp_path))
    assert actual.configurations == 60
    assert actual.chain.lengths == [10, 5]
    assert actual.to_dict()["reweighted"] == reweighted
    assert np.allclose(
        [level.energy for level in actual.levels], [level.energy for level in expected.levels], rtol=1e-8
    )
    with pytest.raises(InputError, match="is binned"):
        Run.open(tmp_path).add(run.in_order()[0])
    with pytest.warns(UserWarning, match="dropped 4 configurations"):
        assert len(binned(run, 8).records) == 7
