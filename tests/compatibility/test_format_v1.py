"""Models, runs, ensembles and checkpoints of format version 1 open, give their numbers, and can be continued.

`tests/data/write_format_v1.py` wrote the fixtures with commit 5f7e8f4.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import wilsonzoo
from wilsonzoo.workflows.assessment_runs import measure_runs

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data" / "format_v1"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
RECIPE_NAMES = ["lines-soap", "lines-adamw", "shifts-direct", "shifts-unet"]
SU2_CHAIN = {"group": "su2", "dims": (4, 4, 4), "beta": 3.75, "seed": 12, "thermalisation": 40, "separation": 3}
SU3_CHAIN = {"group": "su3", "dims": (4, 4, 4, 4), "beta": 5.8, "seed": 14, "thermalisation": 40, "separation": 3}
METADATA_KEYS = ["model", "sha256", "wilson_beta", "boundary", "cut", "configurations", "reweighted", "bin_size"]


@pytest.fixture(autouse=True)
def _work_in_fixture_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "format_v1"))


def collect_estimates(result):
    """Return the correlators and effective masses, or the loops, of a result's JSON as an array of (value, error)."""
    if "levels" in result:
        estimates = [value for level in result["levels"] for value in level["correlator"] + level["effective_mass"]]
    else:
        estimates = [loop[key] for loop in result["loops"] for key in ("plain", "deformed", "multihit")]
    return np.array([estimate or (np.nan, np.nan) for estimate in estimates], float)


def assert_same_result(actual, expected, tolerance):
    assert actual.keys() >= expected.keys()
    assert [actual[key] for key in METADATA_KEYS] == [expected[key] for key in METADATA_KEYS]
    np.testing.assert_allclose(collect_estimates(actual), collect_estimates(expected), tolerance, tolerance)


@pytest.mark.parametrize("name", [*RECIPE_NAMES, "fine-tuned"])
def test_model_matches_test_vector(name):
    assert [check.passed for check in wilsonzoo.verify(f"models/{name}")] == [True, True]


@pytest.mark.parametrize("name", [*RECIPE_NAMES, "fine-tuned"])
def test_saved_model_keeps_weights_and_metadata(name):
    wilsonzoo.save(wilsonzoo.load(f"models/{name}"), "copy")
    original = wilsonzoo.load(f"models/{name}").config
    copy = wilsonzoo.load("copy").config
    assert copy.sha256["model.safetensors"] == original.sha256["model.safetensors"]
    assert (copy.spec, copy.provenance, copy.quality) == (original.spec, original.provenance, original.quality)
    assert len(copy.quality) == (name == "lines-soap")


@pytest.mark.parametrize(("name", "expected"), EXPECTED["models"].items())
def test_interpolator_reproduces_correlators(name, expected):
    field = wilsonzoo.read_gauge("ensembles/su3/cfg.00012.nersc")
    actual = wilsonzoo.load(f"models/{name}").correlators(field, [2], 2)[2].real
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max())


def test_fine_tuned_model_skips_training_file():
    with pytest.warns(UserWarning, match="trained on"):
        run = wilsonzoo.apply("models/fine-tuned", "ensembles/su3")
    assert list(run.records) == [EXPECTED["ensembles"]["ensembles/su3/cfg.00012.nersc"]["fingerprint"]]


def test_ensemble_files_keep_plaquette_and_fingerprint():
    for path, expected in EXPECTED["ensembles"].items():
        field = wilsonzoo.read_gauge(path)
        assert field.plaquette == pytest.approx(expected["plaquette"], abs=1e-7)
        assert field.fingerprint == expected["fingerprint"]
        assert field.wilson_beta == (5.8 if "su3" in path else 3.75)


def test_generate_resumes_ensemble():
    last_path = Path("ensembles/su2/cfg.00012.nersc")
    expected = wilsonzoo.read_gauge(last_path).links.clone()
    last_path.unlink()
    paths = wilsonzoo.generate(wilsonzoo.ChainSpec(**SU2_CHAIN), 13, "ensembles/su2")
    assert len(paths) == 13
    torch.testing.assert_close(wilsonzoo.read_gauge(last_path).links, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("name", "expected"), EXPECTED["runs"].items())
def test_run_reproduces_result(name, expected):
    actual = wilsonzoo.analyze(f"runs/{name}").to_dict()
    assert_same_result(actual, expected, 1e-9)
    assert actual["streams"] == expected["streams"]


@pytest.mark.parametrize(
    ("name", "model", "ensemble", "options"),
    [
        ("periodic", "models/lines-soap", "su3", {}),
        ("multihit", "straight", "su3", {"temporal_links": "multihit"}),
        ("open", "straight", "open", {"layout": wilsonzoo.FileLayout(axes="t y x mu"), "t_max": 2}),
        ("reweighted", "straight", "su2", {"weights": {k: 1 + 0.05 * (k % 5 - 2) for k in range(1, 13)}}),
        ("shifts", "models/shifts-direct", "su2", {}),
    ],
)
def test_run_extends_from_moved_ensemble(name, model, ensemble, options):
    wilsonzoo.apply(model, f"ensembles/{ensemble}", f"runs/{name}", **options)
    actual = wilsonzoo.analyze(f"runs/{name}").to_dict()
    assert_same_result(actual, EXPECTED["extended_runs"][name], 1e-4)
    assert actual["streams"] == [12]


def test_run_extends_with_field_in_memory():
    wilsonzoo.apply("straight", wilsonzoo.read_gauge("ensembles/su2/cfg.00012.nersc"), "runs/in-memory")
    actual = wilsonzoo.analyze("runs/in-memory").to_dict()
    assert_same_result(actual, EXPECTED["extended_runs"]["in-memory"], 1e-4)
    assert actual["streams"] == [12]


def test_assessment_reproduces_quality(cli):
    fixture_directory = Path("format_v1")
    [expected] = wilsonzoo.load(fixture_directory / "models/lines-soap").config.quality
    cli("assess", fixture_directory / "models/lines-soap", "--runs", fixture_directory / "assessment")
    [actual] = wilsonzoo.load(fixture_directory / "models/lines-soap").config.quality
    assert (actual.configurations, actual.chain, actual.timings) == (8, expected.chain, expected.timings)
    for actual_level, expected_level in zip(actual.levels, expected.levels, strict=True):
        for name, operator in expected_level.operators.items():
            assert actual_level.operators[name].first_mass == pytest.approx(operator.first_mass, rel=1e-4)


def test_assessment_runs_extend():
    chain = wilsonzoo.ChainSpec(**SU3_CHAIN)
    measure_runs(["models/lines-soap"], chain, "assessment", count=9, baselines=["ape"], r=[2], t_max=2)
    assert [len(wilsonzoo.Run.open(f"assessment/{name}").records) for name in ("lines-soap", "ape")] == [9, 9]


@pytest.mark.parametrize("name", RECIPE_NAMES)
def test_checkpoint_resumes(name):
    steps = []
    recipe = f"recipes/{name}.toml"
    wilsonzoo.train(recipe, f"checkpoints/{name}", progress=lambda done, *_: steps.append(done))
    assert steps[:3] == [4, 5, 6]
    actual = wilsonzoo.load(f"checkpoints/{name}")
    expected = wilsonzoo.load(f"models/{name}")
    np.testing.assert_allclose(actual.config.provenance.history, expected.config.provenance.history, atol=1e-4)
    # SOAP amplifies rounding errors along the gradient's null space, so single weights depend on the thread count.
    differences = torch.cat(
        [(a - b).abs().flatten() for a, b in zip(actual.parameters(), expected.parameters(), strict=True)]
    )
    assert differences.median() < 2e-4
