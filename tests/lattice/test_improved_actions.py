"""Chains of the Symanzik and Iwasaki actions: their density, their files, and their assessment."""

import json
from itertools import islice

import pytest
import torch
from lattice.improved_reference import compute_schwinger_dyson_ratio
from workflows.small_models import build_small_interpolator, build_windowed_shifts

import wilsonzoo
from wilsonzoo import ChainSpec, InputError, MarkovChain
from wilsonzoo.formats import read_nersc_header
from wilsonzoo.workflows.assess import assess
from wilsonzoo.workflows.convert import convert


def build_spec(**fields):
    defaults = {"group": "su2", "dims": (4, 3, 4, 5), "beta": 1.0, "action": "iwasaki", "seed": 1}
    return ChainSpec(**{**defaults, "thermalisation": 20, "separation": 1, **fields})


@pytest.mark.parametrize(
    ("group", "dims", "action", "beta", "count"),
    [
        ("su3", (4, 4, 4, 4), "iwasaki", 2.4, 60),
        ("su3", (3, 5, 4, 3), "symanzik", 4.3, 80),
        ("su2", (3, 4, 6, 3), "iwasaki", 1.0, 140),
        ("su2", (7, 8, 9), "symanzik", 3.0, 100),
    ],
)
def test_chain_satisfies_schwinger_dyson_identity(group, dims, action, beta, count):
    chain = MarkovChain(build_spec(group=group, dims=dims, action=action, beta=beta))
    ratio, error = compute_schwinger_dyson_ratio(islice(chain, count), action, beta)
    assert error < 0.005
    assert abs(ratio - 1) < 4 * error


def test_improved_chain_is_independent_of_thread_count(threads):
    fields = []
    for thread_count in (1, 3):
        threads(thread_count)
        fields.append(next(MarkovChain(build_spec(dims=(11, 10, 12, 9), thermalisation=1))))
    assert torch.equal(fields[0].links, fields[1].links)


def test_spec_rejects_short_extents_and_unknown_action(cli):
    command = ("generate", "--beta", 2.6, "-n", 1, "-o", "chain")
    assert "extents of at least 3" in cli(*command, "--dims", "4,4,2,4", "--action", "Iwasaki", status=2)
    assert "'symanzik' or 'iwasaki'" in cli(*command, "--dims", "4,4,4,4", "--action", "dbw2", status=2)


def test_spec_json_states_only_improved_action():
    wilson_keys = ["seed", "thermalisation", "separation", "overrelaxation", "group", "dims", "beta"]
    assert list(json.loads(build_spec(action="wilson").to_json())) == wilson_keys
    assert ChainSpec.parse(build_spec().to_json(), "spec").action == "iwasaki"


def test_generate_resumes_and_rejects_other_action(cli, tmp_path):
    command = (
        "generate",
        "--group",
        "su2",
        "--dims",
        "4,3,4,5",
        "--beta",
        1,
        "--thermalisation",
        20,
        "--separation",
        1,
    )
    cli(*command, "--action", "iwasaki", "-n", 1, "-o", "iwasaki")
    output = cli(*command, "--action", "iwasaki", "-n", 3, "-o", "iwasaki", "--json")
    assert output["action"] == "iwasaki"
    *_, expected = islice(MarkovChain(build_spec()), 3)
    assert torch.equal(wilsonzoo.read_gauge(output["files"][-1]).links, expected.links)
    header = read_nersc_header(tmp_path / output["files"][-1])
    assert [header[key] for key in ("ACTION", "C1", "FERMIONS", "BETA")] == ["iwasaki", "-0.331", "none", "1.0"]

    cli(*command, "-n", 1, "-o", "wilson")
    for directory, action in (("iwasaki", "wilson"), ("iwasaki", "symanzik"), ("wilson", "iwasaki")):
        message = cli(*command, "--action", action, "-n", 4, "-o", directory, status=2)
        assert f"ACTION = '{directory}' instead of '{action}'" in " ".join(message.split())


def test_wilson_beta_is_rejected_for_fields_files_and_conversions(tmp_path):
    field = next(MarkovChain(build_spec(group="su3", beta=2.6)))
    (path,) = wilsonzoo.generate(build_spec(group="su3", beta=2.6), 1, tmp_path / "chain")
    convert(path, tmp_path / "file.ildg", precision=64)
    convert(field, tmp_path / "field.nersc")
    assert read_nersc_header(tmp_path / "field.nersc")["BETA"] == "2.6"
    for source in (field, path, tmp_path / "file.ildg", tmp_path / "field.nersc"):
        assert (field if source is field else wilsonzoo.read_gauge(source)).wilson_beta is None
        with pytest.raises(InputError, match="gauge action is iwasaki"):
            wilsonzoo.apply("straight", [source], r=[1], t_max=2, wilson_beta=2.6)
        with pytest.raises(InputError, match=r"(action is|ACTION =) iwasaki"):
            convert(source, tmp_path / "marked.nersc", wilson_beta=2.6)


def test_assess_uses_thin_links_and_later_reference_time(tmp_path):
    spec = build_spec(dims=(6, 6, 6), action="symanzik", beta=3.0)
    model = tmp_path / "model"
    wilsonzoo.save(build_small_interpolator(), model)
    for count in (8, 12):
        quality = assess(model, spec, tmp_path / "runs", count=count, baselines=["ape"])
    assert (quality.temporal_links, quality.t0, quality.wilson_beta, quality.configurations) == ("thin", 1, None, 12)
    with pytest.raises(InputError, match="another ensemble"):
        assess(model, spec.model_copy(update={"action": "iwasaki"}), tmp_path / "runs", count=12, baselines=["ape"])
    for options in ({"wilson_beta": 3.0}, {"temporal_links": "multihit"}):
        with pytest.raises(InputError, match="action is symanzik"):
            assess(model, spec, count=8, **options)
    wilsonzoo.save(build_windowed_shifts(0.02, "1x1"), tmp_path / "shifts")
    with pytest.raises(InputError, match="action is symanzik"):
        assess(tmp_path / "shifts", spec, count=8)
