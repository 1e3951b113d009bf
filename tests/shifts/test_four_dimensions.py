"""Shift fields for SU(2) and SU(3) in four dimensions: means, gains, resized fields and the test of the action."""

import numpy as np
import pytest
from helpers import build_test_shift_fields, compute_mean_and_error, generate_wilson_fields, write_field
from reference.lattice import compute_reference_wilson_loop
from reference.wilson_loops import SU3_LOOPS

import wilsonzoo
from wilsonzoo import ChainSpec, GaugeField, InputError, MarkovChain
from wilsonzoo.schemas.shifts import Target

SU2_MODEL = "shifts-su2-4d-b2.5"
SU3_MODEL = "shifts-su3-4d-b6.0"
TUBE = {
    "tree": {"along_loop": True, "order": ["xy", "z", "w"], "growth": "two-sided"},
    "window": {"plane": 1, "normal": 1},
}


@pytest.fixture(scope="module")
def su3_fields():
    return generate_wilson_fields((8,) * 4, 20, 6.0, group="su3")


@pytest.fixture(scope="module")
def su2_fields():
    return generate_wilson_fields((14, 8, 8, 6), 10, 2.5)


def test_means_match_milc_and_variance_falls(su3_fields):
    for loop in wilsonzoo.analyze(wilsonzoo.apply(SU3_MODEL, su3_fields, loops="2x2,3x3", stride=2)).loops:
        for mean in (loop.plain, loop.deformed, loop.multihit):
            # The last term allows for the volume, which is 16 times smaller than that of the reference.
            assert abs(mean.value - SU3_LOOPS[loop.r, loop.t][0]) < 3 * mean.error + 0.002 < 0.007
        assert loop.variance_ratio_multihit.value > loop.variance_ratio.value > {2: 2, 3: 3.3}[loop.r]


@pytest.mark.parametrize(("group", "beta"), [("su2", 2.4), ("su3", 5.7)])
def test_random_shifts_and_multihit_are_unbiased_on_minimal_lattice(group, beta):
    dims = (4, 4, 2, 2)
    model = build_test_shift_fields(0.04, group=group, dims=dims, loops=["1x1", "2x2"], **TUBE)
    run = wilsonzoo.apply(model, generate_wilson_fields(dims, 300, beta, group=group), frames=2)
    moments = run.stacked("moments")
    mean, error = compute_mean_and_error(moments[..., 1:3] - moments[..., :1])
    assert (mean.abs() < 3.5 * error).all()
    assert (error < 0.005).all()


def test_plain_loop_averages_all_planes(su3_fields):
    planes = [(mu, nu) for mu in range(4) for nu in range(4) if mu != nu]
    expected = np.mean([compute_reference_wilson_loop(su3_fields[0].links, 3, 2, *plane) for plane in planes])
    [loop] = wilsonzoo.analyze(wilsonzoo.apply(SU3_MODEL, su3_fields[0], loops="3x2", stride=8)).loops
    assert loop.plain.value == pytest.approx(expected, abs=1e-6)


def test_nearby_coupling_is_accepted_and_keeps_gain():
    result = wilsonzoo.analyze(
        wilsonzoo.apply(SU2_MODEL, generate_wilson_fields((8,) * 4, 4, 2.3), loops="4x4", stride=2)
    )
    assert result.loops[0].variance_ratio.value > 6
    assert "trained at β = 2.5" in result.notes[-1]


def test_wrong_coupling_and_improved_action_are_refused(su3_fields):
    with pytest.raises(InputError, match=r"suggest β = (5\.9|6\.0).*not β = 5\.7"):
        wilsonzoo.apply(SU3_MODEL, GaugeField(su3_fields[0].links), loops="2x2", wilson_beta=5.7)
    chain = MarkovChain(ChainSpec(group="su3", dims=(6,) * 4, beta=4.4, action="symanzik", seed=1, thermalisation=20))
    with pytest.raises(InputError, match="not Wilson's"):
        wilsonzoo.apply(SU3_MODEL, GaugeField(next(chain).links), loops="2x2", wilson_beta=6.0)


def test_resized_field_has_gain_of_trained_one(su2_fields):
    trained = wilsonzoo.load(SU2_MODEL)
    spec = trained.spec.model_copy(update={"loops": ((4, 4),)})
    only_square = wilsonzoo.ShiftFields(trained.config.model_copy(update={"spec": spec}))
    only_square.fields["4x4"].assign_shifts(trained.shifts(Target((4, 4))))
    resized, expected = (
        wilsonzoo.analyze(wilsonzoo.apply(model, su2_fields, loops="7x4,3x4", stride=2))
        for model in (only_square, trained)
    )
    assert "3x4, 7x4 are resized" in resized.notes[-1]
    for loop in resized.loops:
        assert loop.variance_ratio.value > 0.8 * expected.loop(loop.r, loop.t).variance_ratio.value


def test_train_refines_resized_field_on_one_file(su2_fields, cli, tmp_path):
    for index, field in enumerate(su2_fields):
        write_field(tmp_path / "cfgs" / f"cfg.{index}", field)
    options = ("--loops", "10x2", "--wilson-beta", 2.5)
    assert "leave out the 1 conf" in cli("train", "cfgs", "--from", SU2_MODEL, "-o", "refined", "--steps", 30, *options)
    refined, resized = (
        cli("apply", name, "cfgs", "-o", f"{name}-run", "--stride", 2, "--json", *options)["loops"][0]
        for name in ("refined", SU2_MODEL)
    )
    assert wilsonzoo.load("refined").spec.loops == ((2, 10),)
    assert refined["variance_ratio"][0] > 0.9 * resized["variance_ratio"][0] > 10
    assert "takes no" in cli("train", "cfgs", "--from", SU2_MODEL, "-o", "other", "--r", 2, *options, status=2)
