"""A run has one calibration, whichever files, shards and resumptions fill it."""

import numpy as np
import pytest
from universal_models import build_universal_model

import wilsonzoo
from wilsonzoo import ChainSpec, InputError, MarkovChain
from wilsonzoo.lattice.scale import estimate_spacing

OPTIONS = {"r": 2, "t_max": 1}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "universal"
    wilsonzoo.save(build_universal_model(), directory)
    return directory


@pytest.mark.parametrize(
    ("beta", "extent", "expected"), [(5.7, 8, 0.170), (5.85, 10, 0.123), (5.8, 4, 0.136), (6.3, 6, 0.058)]
)
def test_estimated_spacing_matches_sommer_scale(beta, extent, expected):
    """The expected values are from Necco and Sommer's r0/a. The last two lattices are below 1 fm."""
    spec = ChainSpec(group="su3", dims=(extent, extent, extent, 16), beta=beta, seed=3, thermalisation=40)
    field = next(MarkovChain(spec))
    actual = estimate_spacing(field.by_site()[:, :, :-1].cfloat(), field.grid, 0.03)
    assert actual == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("name", [None, "ape"])
def test_extended_run_keeps_calibration(model, ensemble, tmp_path, name):
    name = name or model
    first = wilsonzoo.apply(name, ensemble[:1], tmp_path, **OPTIONS)
    extended = wilsonzoo.apply(name, ensemble[:6], tmp_path, **OPTIONS)
    assert extended.spec.calibration == first.spec.calibration
    assert wilsonzoo.apply(name, ensemble[:6], **OPTIONS).spec.calibration != first.spec.calibration
    frozen = wilsonzoo.load(name).calibrate(wilsonzoo.read_gauge(ensemble[0]))
    expected = wilsonzoo.apply(frozen, ensemble[:6], **OPTIONS).correlators()[2]
    np.testing.assert_array_equal(extended.correlators()[2], expected)


def test_simultaneous_shard_adopts_stored_calibration(model, ensemble, tmp_path):
    """The other shard sees fewer files, and starts the run while this one is calibrating."""
    runs = []

    def start_other_shard(*_):
        if not runs:
            runs.append(wilsonzoo.apply(model, ensemble[:1], tmp_path, **OPTIONS))

    run = wilsonzoo.apply(model, ensemble[:6], tmp_path, progress=start_other_shard, **OPTIONS)
    assert len(run.records) == 6
    assert run.spec == runs[0].spec


@pytest.mark.parametrize(
    ("options", "message"),
    [({"spacing": 0.1}, r"the run has `spacing=0\.12`, not 0\.1"), ({"channels": "all"}, "the run has `channels=Sig")],
)
def test_resumption_rejects_other_options(model, ensemble, tmp_path, options, message):
    wilsonzoo.apply(model, ensemble[:1], tmp_path, spacing=0.12, **OPTIONS)
    with pytest.raises(InputError, match=message):
        wilsonzoo.apply(model, ensemble[:2], tmp_path, **OPTIONS | options)


@pytest.mark.parametrize("options", [{"spacing": 0.1}, {"channels": "Pi_u"}])
def test_model_for_one_coupling_rejects_calibration_options(ensemble, options):
    with pytest.raises(InputError, match=f"omit `{next(iter(options))}=`"):
        wilsonzoo.apply("lines-su3-b5.8", ensemble[:1], **OPTIONS | options)


def test_ape_smearing_keeps_its_size_in_fm(ensemble):
    ape = wilsonzoo.load("ape")
    inputs = ape.spec.inputs
    scaled = ape.calibrate(wilsonzoo.read_gauge(ensemble[0]), spacing=inputs.spacing / 2).operators.spec
    assert scaled.steps == tuple(4 * steps for steps in inputs.steps)
    assert scaled.hybrids == tuple((4 * steps, 2 * depth) for steps, depth in inputs.hybrids)


def test_command_selects_channels(cli, model, ensemble):
    result = cli("apply", model, *ensemble, "-o", "run", "--channels", "Pi_g, Sigma_g+", "--r", 1, "--json")
    assert [level["channel"] for level in result["levels"]] == ["Sigma_g+", "Sigma_g+", "Pi_g"]
    assert cli("analyze", "run", "--json")["levels"] == result["levels"]


def test_hybrid_channel_alone_is_analysed(cli, model, ensemble):
    result = cli("apply", model, *ensemble, "-o", "run", "--channels", "Pi_u", "--json")
    assert {level["channel"] for level in result["levels"]} == {"Pi_u"}


def test_multilevel_and_assessment_calibrate(model, ensemble):
    assert len(wilsonzoo.apply(model, ensemble[:1], r=2, t_max=2, multilevel=2).records) == 1
    quality = wilsonzoo.assess(model, ensemble, baselines=["ape"], r=[2], t_max=2, channels="Sigma_g+,Pi_g")
    assert quality.spacing == pytest.approx(0.136, rel=0.2)
    assert {level.channel for level in quality.levels} == {"Sigma_g+", "Pi_g"}
