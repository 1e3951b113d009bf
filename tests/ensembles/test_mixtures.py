"""Thin and smeared links, two couplings, a wrong coupling and anisotropy are found from the links."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from anisotropic_chain import AnisotropicChain
from ensemble_files import copy_files, measure
from helpers import generate_wilson_fields, write_field
from reference.lattice import compute_transporter

import wilsonzoo
from wilsonzoo import InputError
from wilsonzoo.ensembles.homogeneity import check_homogeneous
from wilsonzoo.ensembles.index import build_index
from wilsonzoo.lines.action import find_link_action_mismatch
from wilsonzoo.runs.checks import sum_action_moments
from wilsonzoo.schemas.run import EnsembleMetadata, Origin

pytestmark = pytest.mark.filterwarnings("ignore::wilsonzoo.errors.SkippedConfigurationsWarning")


@pytest.fixture(autouse=True)
def _work_in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def smear_field(field):
    """Return the field after one APE step on all links."""
    links = field.links.cdouble()
    smeared = []
    for mu in range(4):
        steps = [[(nu, sign), (mu, 1), (nu, -sign)] for nu in range(4) if nu != mu for sign in (1, -1)]
        left, _, right = torch.linalg.svd(
            links[..., mu, :, :] + 0.1 * sum(compute_transporter(links, path) for path in steps)
        )
        smeared.append(left @ right / torch.linalg.det(left @ right)[..., None, None] ** (1 / 3))
    return wilsonzoo.GaugeField(torch.stack(smeared, -3))


def write_unmarked(sources, pattern, first_number=1, transform=lambda field: field):
    for number, source in enumerate(sources, first_number):
        write_field(Path(pattern.format(number)), transform(wilsonzoo.read_gauge(source)))


@pytest.mark.parametrize("pattern", ["cfgs/cfg.{}.ape", "cfgs/smeared/cfg.{}"])
@pytest.mark.parametrize("is_marked", [False, True])
def test_smeared_copies_are_refused_before_measuring(replicas, pattern, is_marked):
    (copy_files if is_marked else write_unmarked)(replicas[0], "cfgs/cfg.{}")
    write_unmarked(replicas[0], pattern, transform=smear_field)
    for command in (lambda: measure("cfgs", "run"), lambda: wilsonzoo.recommend("cfgs")):
        with pytest.raises(InputError, match=r"not of one ensemble: .*cfg\.\* with plaquette 0\.5.*plaquette 0\.[78]"):
            command()
    assert not Path("run").exists()


def test_two_stated_couplings_are_refused(replicas, generate_files):
    copy_files(replicas[0], "cfgs/a.{}")
    copy_files(generate_files(6, seed=3, beta=5.81), "cfgs/b.{}")
    with pytest.raises(InputError, match=r"β = 5\.8 as in .* with plaquette 0\.5.*β = 5\.81 as in"):
        measure("cfgs")


def test_second_coupling_within_one_stream_is_refused_until_excluded(replicas, generate_files):
    write_unmarked(replicas[0], "cfgs/cfg.{}")
    write_unmarked(generate_files(6, seed=3, beta=6.8), "cfgs/cfg.{}", first_number=10)
    for command in (lambda: measure("cfgs", "run"), lambda: wilsonzoo.analyze("run")):
        with pytest.raises(InputError, match=r"cfg\.1 and 7 more with plaquette 0\.5.*cfg\.10 and 5 more"):
            command()
    assert wilsonzoo.analyze("run", exclude="cfg.1?").configurations == 8


@pytest.mark.parametrize("count", [3, 6, 12])
def test_unthermalised_start_is_no_mixture(replicas, generate_files, count):
    copy_files(replicas[0], "cfgs/r0/cfg.{}")
    copy_files(generate_files(count, seed=4, thermalisation=0, separation=1, overrelaxation=0), "cfgs/r1/cfg.{}")
    assert wilsonzoo.analyze(measure("cfgs")).chain.lengths == [8, count]


def test_autocorrelated_replicas_are_no_mixture():
    """The scatter is 1.5 times the weak-coupling estimate, and one start lies 100 standard deviations off."""
    rng = np.random.default_rng(0)
    metadata = EnsembleMetadata(group="su3", dims=(16,) * 4, wilson_beta=None)
    for _ in range(300):
        origins = []
        correlation = rng.choice([0, 0.5, 0.9])
        for replica in range(rng.integers(1, 5)):
            deviation = rng.normal() if replica else rng.choice([0, 100])
            for number in range(rng.integers(6, 40)):
                deviation = correlation * deviation + np.sqrt(1 - correlation**2) * rng.normal()
                fingerprint = f"{len(origins):032x}"
                origins.append(
                    Origin(name=f"r{replica}n{number}", fingerprint=fingerprint, plaquette=0.6 + 7e-4 * deviation)
                )
        check_homogeneous(build_index(origins), metadata)


@pytest.mark.parametrize("mode", ["resumed", "shards"])
def test_action_is_tested_on_whole_run(mode):
    """Each file passes at the wrong coupling, and only their sum fails."""
    for number, field in enumerate(generate_wilson_fields((8, 8, 8), 60)):
        write_field(Path(f"cfgs/cfg.{number}"), field)
    options = {"temporal_links": "multihit", "wilson_beta": 3.62}
    for number in (0, 20):
        moments = sum_action_moments(measure([f"cfgs/cfg.{number}", f"cfgs/cfg.{number + 1}"], **options))
        assert find_link_action_mismatch(moments, 3.62, 2, 1e-3) is None
    with pytest.raises(InputError, match="the links suggest"):
        for number in range(60):
            ensemble, shard = ("cfgs", (number, 60)) if mode == "shards" else (f"cfgs/cfg.{number}", None)
            measure(ensemble, "run", shard=shard, **options)


def test_action_of_concurrent_shards_is_tested_by_analyze():
    fields = generate_wilson_fields((8, 8, 8), 60)
    options = {"temporal_links": "multihit", "wilson_beta": 3.62}
    run, *others = [measure(wilsonzoo.GaugeField(field.links), **options) for field in fields]
    for other in others:
        run.records |= other.records
    with pytest.raises(InputError, match="the links suggest"):
        wilsonzoo.analyze(run)


def test_anisotropic_ensemble_has_scales_only_with_stated_anisotropy(cli):
    for number, field in enumerate(islice(AnisotropicChain((8, 8, 24), 3.0, 2.0), 60)):
        write_field(Path(f"cfgs/cfg.{number}"), field)
    assert "anisotropic" in cli("apply", "ape", "cfgs", "-o", "run", "--wilson-beta", "3", status=2)
    assert "a_t" in cli("apply", "ape", "cfgs", "-o", "run")
    unknown = json.loads(Path("run/results.json").read_text())
    assert (unknown["anisotropic"], unknown["anisotropy"]) == (True, None)
    for scale in ("r0", "r1", "sqrt_sigma"):
        assert unknown["potential"][scale] is None
        assert "anisotrop" in unknown["potential"]["reasons"][scale]
    assert "contradicts the plaquettes" in cli("analyze", "run", "--anisotropy", "0.5", status=2)
    stated = cli("analyze", "run", "--anisotropy", "2.2", "--json")
    assert stated["levels"] == unknown["levels"]
    energies = {level["r"]: level["energy"][0] for level in stated["levels"] if level["energy"] and not level["n"]}
    force = stated["potential"]["forces"][0]
    assert force["force"][0] == pytest.approx(2.2 * (energies[force["r"]] - energies[force["r"] - 1]))
    assert cli("analyze", "run", "--json") == stated == cli("apply", "ape", "cfgs", "-o", "run", "--json")
