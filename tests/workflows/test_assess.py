"""`assess`, and the runs behind it."""

import json
import shutil

import numpy as np
import pytest
from helpers import randomize_weights
from workflows.small_models import build_small_interpolator, build_windowed_shifts

import wilsonzoo
from wilsonzoo import InputError
from wilsonzoo.schemas.model import Provenance
from wilsonzoo.store.loader import build_current_config
from wilsonzoo.store.model_directory import find_model
from wilsonzoo.workflows.assess import assess, assess_runs
from wilsonzoo.workflows.assessment_runs import measure_runs, pack_runs
from wilsonzoo.workflows.update_model import update_stored_model

CHAIN = wilsonzoo.ChainSpec(group="su2", dims=(6, 6, 6), beta=3.75, seed=7, thermalisation=40, separation=3)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return wilsonzoo.generate(CHAIN, 12, tmp_path_factory.mktemp("ensemble"))


def save_interpolator(parent_directory, name, seed=0, **provenance_fields):
    """Save a small interpolator as `parent_directory/name`, and return that path."""
    model = build_small_interpolator(seed=seed)
    provenance = None
    if provenance_fields:
        provenance = Provenance(
            wilsonzoo_version="0", training={"steps": 1}, seconds=1, threads=1, device="cpu", **provenance_fields
        )
    model.config = model.config.model_copy(update={"name": name, "provenance": provenance})
    wilsonzoo.save(model, parent_directory / name)
    return parent_directory / name


def get_record_mtimes(run_directory):
    return {path: path.stat().st_mtime_ns for path in run_directory.glob("configurations/*")}


def test_assess_excludes_training_configurations(files, tmp_path):
    training_fingerprints = [wilsonzoo.read_gauge(path).fingerprint for path in files[:2]]
    model = save_interpolator(tmp_path, "model", trained_on=training_fingerprints)
    with pytest.warns(UserWarning, match="left out 2"):
        quality = assess(model, files, tmp_path / "runs", blocks=5)
    assert (quality.configurations, quality.blocks, quality.t0, quality.dims) == (10, 5, 0, (6, 6, 6))
    actual = next(level for level in quality.levels if level.r == 2)
    expected_masses = {}
    for name, source in {"model": model, "ape": "ape", "straight": "straight"}.items():
        run = wilsonzoo.apply(source, files[2:], r=[1, 2], temporal_links="multihit")
        level = wilsonzoo.analyze(run, blocks=5).level(2)
        mass = level.samples.corrected_mass
        assert actual.operators[name].first_mass == pytest.approx((float(mass.value), float(mass.error)), rel=1e-10)
        assert actual.operators[name].energy == level.energy
        expected_masses[name] = mass
    difference = expected_masses["model"] - expected_masses["ape"]
    assert actual.difference_to_ape == pytest.approx((float(difference.value), float(difference.error)))

    assert find_model(model).config.quality == (quality,)
    card = (model / "README.md").read_text()
    assert "10 configurations not trained on" in card
    assert str(files[0].parent) not in card + (model / "config.json").read_text()
    loaded = wilsonzoo.load(model)
    assert build_current_config(loaded).quality == (quality,)
    wilsonzoo.save(randomize_weights(loaded, 1), tmp_path / "changed")
    assert not find_model(tmp_path / "changed").config.quality


def test_assess_shifts_keeps_result_per_lattice(cli, files, tmp_path):
    model = tmp_path / "model"
    wilsonzoo.save(build_windowed_shifts(0.02, "1x1,3x3"), model)
    assess(model, files[:8])
    assess(model, wilsonzoo.generate(CHAIN.model_copy(update={"dims": (4, 4, 4)}), 12, tmp_path / "small"))
    output = cli("assess", model, files[0].parent)
    small, large = find_model(model).config.quality
    assert (small.dims[0], small.configurations, len(small.loops)) == (4, 12, 1)
    assert (large.dims[0], large.configurations, len(large.loops)) == (6, 12, 2)
    expected = wilsonzoo.analyze(wilsonzoo.apply(model, files)).loop(3, 3)
    actual = large.loops[1]
    assert np.allclose(actual.variance_ratio, expected.variance_ratio)
    assert np.allclose(actual.variance_ratio_multihit, expected.variance_ratio_multihit)
    assert actual.samples == 12 * 3 * 6**3
    assert actual.heavy_tail == expected.tail.heavy
    for text in (output, (model / "README.md").read_text()):
        assert "beats every deformation measured so far" in text
        assert "On 4×4×4" in text
        assert str(actual.samples) in text


def test_assess_rejects_training_chain_and_small_ensemble(files, tmp_path):
    with pytest.raises(InputError, match="seed of the chain"):
        assess(save_interpolator(tmp_path, "same", chain={"seed": 7}), files)
    model = save_interpolator(tmp_path, "other", chain={"seed": 8})
    with pytest.raises(InputError, match="needs 8 configurations not trained on, got 3"):
        assess(model, files[:3])
    assert json.loads((model / "config.json").read_text())["quality"] == []


def test_ordered_weights_include_excluded_files(files, tmp_path):
    model = save_interpolator(tmp_path, "model", trained_on=[wilsonzoo.read_gauge(files[0]).fingerprint])
    with pytest.warns(UserWarning, match="left out 1"):
        quality = assess(model, files, weights=np.linspace(0.9, 1.1, len(files)))
    assert quality.configurations == len(files) - 1


def test_chain_assessment_resumes_and_reuses_baselines(tmp_path):
    """The counts exceed 20, the size of the batches in which a chain is measured."""
    first = save_interpolator(tmp_path, "first")
    second = save_interpolator(tmp_path, "second", seed=1)
    runs = tmp_path / "runs"
    measure_runs([first], CHAIN, runs, count=21, baselines=["ape"])
    quality = assess(first, CHAIN, runs, count=23, baselines=["ape"])
    assert (quality.chain.seed, quality.chain.separation, quality.temporal_links) == (7, 3, "multihit")
    assert "seed 7, 3 updates apart after 40" in (first / "README.md").read_text()
    assert quality.levels == assess(first, wilsonzoo.generate(CHAIN, 23, tmp_path / "files"), baselines=["ape"]).levels
    mtimes = get_record_mtimes(runs / "ape")
    assert len(mtimes) == 23
    assert assess(second, CHAIN, runs, count=23, baselines=["ape"], r=[2]).separations == [2]
    assert get_record_mtimes(runs / "ape") == mtimes

    other_chain = CHAIN.model_copy(update={"seed": 8})
    with pytest.raises(InputError, match="another ensemble"):
        assess(first, other_chain, runs, count=23)
    with pytest.raises(InputError, match="t_max mismatch"):
        assess(first, CHAIN, runs, count=23, baselines=["ape"], t_max=2)
    next(iter(mtimes)).unlink()
    measure_runs([first], other_chain, tmp_path / "other", count=1, baselines=["ape"])
    shutil.copy(*get_record_mtimes(tmp_path / "other" / "ape"), runs / "ape" / "configurations")
    with pytest.raises(InputError, match="another chain"):
        measure_runs([first], CHAIN, runs, count=23, baselines=["ape"])


def test_baselines_subsample_chain(tmp_path):
    """The stride of 3 does not divide the batch size of 20."""
    model = save_interpolator(tmp_path, "model")
    runs = tmp_path / "runs"
    measure_runs([model], CHAIN, runs, count=22, baselines=["ape"], baselines_every=3)
    quality = assess(model, CHAIN, runs, count=26, baselines=["ape"], baselines_every=3)
    assert (quality.configurations, quality.compared) == (26, 9)
    assert "are from 9 of them" in (model / "README.md").read_text()
    model_fingerprints, ape_fingerprints = (
        [record.origin.fingerprint for record in wilsonzoo.Run.open(runs / name).in_order()]
        for name in ("model", "ape")
    )
    assert ape_fingerprints == model_fingerprints[::3]
    with pytest.raises(InputError, match="`baselines_every=1` does not match the value 3"):
        measure_runs([model], CHAIN, runs, count=26, baselines=["ape"])
    with pytest.raises(InputError, match="bins would not pair"):
        pack_runs(runs, tmp_path / "packed", 2)


def test_packed_runs_preserve_quality_and_timings(cli, tmp_path):
    model = save_interpolator(tmp_path, "model")
    runs = tmp_path / "runs"
    packed = tmp_path / "packed"
    cli("assess", model, "--chain", "6,6,6", "--seed", 7, "-n", 12, "-o", runs, "--blocks", 6, "--thermalisation", 20)
    (expected,) = find_model(model).config.quality
    (timing,) = expected.timings
    assert set(timing.seconds) == set(expected.levels[0].operators) == {"model", "ape", "coulomb", "straight"}
    pack_runs(runs, packed, 2)
    metadata_path = packed / "assessment.json"
    metadata_path.write_text(metadata_path.read_text().replace(timing.hardware, "a GPU"))
    update_stored_model(model, quality=[])
    cli("assess", model, "--runs", packed)
    cli("assess", model, "--time")
    actual = assess_runs(model, packed)
    assert [entry.hardware for entry in actual.timings] == ["a GPU", timing.hardware]
    assert (actual.configurations, actual.blocks, actual.chain) == (12, 6, expected.chain)
    assert actual.levels[1].difference_to_ape == pytest.approx(expected.levels[1].difference_to_ape)
    with pytest.raises(InputError, match="not the model that was measured"):
        assess_runs(save_interpolator(tmp_path / "retrained", "model", seed=1), packed)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give either"),
        (["--chain", "6,6,6", "--seed", "1"], "needs `--count`"),
        (["--chain", "6,6,6", "-n", "8"], "seed"),
        (["--time"], "no assessment"),
        (["--time", "--r", "2"], "--r cannot be combined with --time"),
        (["files", "--seed", "1"], "--seed cannot be combined with files"),
        (["files", "-n", "8"], "`--count` applies only to a Markov chain"),
        (["files", "--baselines-every", "2"], "`--baselines-every` applies only to a Markov chain"),
        (["files", "--baselines", "straight"], "`--baselines` must include ape"),
        (["files", "--loops", "1x1"], "takes no `--loops`"),
    ],
)
def test_assess_rejects_inconsistent_options(cli, tmp_path, arguments, message):
    assert message in cli("assess", save_interpolator(tmp_path, "model"), *arguments, status=2)
