"""Stream inference from file names, and reweighting factors from files, sequences and mappings."""

import numpy as np
import pytest
from analysis import synthetic
from analysis.runs import add_correlators, build_run

from wilsonzoo.analysis import Chain, compute_jackknife_mean
from wilsonzoo.ensembles.index import build_index
from wilsonzoo.errors import InputError
from wilsonzoo.results.analyze import analyze
from wilsonzoo.runs.run import Run
from wilsonzoo.runs.weights import build_chain, replace_weights

NAMES = ["/mes données/cfg.8", "/mes données/cfg.9", "/mes données/cfg.10"]
REPLICA_NAMES = ["/d/r0/n1", "/d/r0/n2", "/d/r1/n1", "/d/r1/n2"]
FACTORS = [1.5, -0.25, 2.0]


def build_named_run(names, path=None, **options):
    return build_run(np.ones((len(names), 1, 3, 1, 1)), path, names, **options)


def build_weighted_chain(run, weights):
    return build_chain(replace_weights(run, weights))


def read_factors(content, tmp_path, names=NAMES):
    (tmp_path / "w.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return build_weighted_chain(build_named_run(names), tmp_path / "w.txt").weights.tolist()


@pytest.mark.parametrize(
    ("names", "expected_numbers"),
    [
        ("H101r000n9 H101r000n10 H101r001n9 H101r001n11", [(9, 10), (9, 11)]),
        ("a/c.8.h5 a/c.9.h5 a/c.10.h5 b/c.7.h5", [(8, 9, 10), (7,)]),
        ("cfg.9.r0 cfg.10.r0 cfg.9.r1 cfg.10.r1", [(9, 10), (9, 10)]),
        ("l2464b600a.10 l2464b600a.20 l2464b600b.10 l2464b600b.20", [(10, 20), (10, 20)]),
        ("c_8_0 c_9_0 c_10_0 c_8_1 c_9_1 c_10_1", [(8, 9, 10), (8, 9, 10)]),
        ("1/c9 1/c10 2/c9 2/c10 3/c9 3/c10", [(9, 10)] * 3),
        pytest.param(" ".join(f"job{n // 3}/cfg.{n}" for n in range(99)), [tuple(range(99))], id="many directories"),
        ("9/links.f32 10/links.f32 11/links.f32", [(9, 10, 11)]),
        ("9/cfg.9 10/cfg.10 12/cfg.12", [(9, 10, 12)]),
        ("cold hot warm", [(1, 2, 3)]),
    ],
)
def test_build_index_infers_streams_and_numbers(names, expected_numbers):
    streams = build_index([], reversed(names.split())).streams
    assert [name for stream in streams for name in stream.names] == names.split()
    assert [stream.numbers for stream in streams] == expected_numbers


@pytest.mark.parametrize(
    "content",
    [
        "1.5\n-0.25\n2",
        "\ufeff# from ms1\r\nweight\r\n1.5D+00  # first\r\n\r\n-.25,\r\n2.0\r\n",
        "cfg,w\n10,2\n8, 1.5\n9,-0.25\n11,7\n",
        "8.0e+00 1.5\n9.0e+00 -0.25\n1.0e+01 2\n",
        "Nummer;Gewicht\n8;1,5\n9;-0,25\n10;2\n",
        '"name","w"\n"cfg.9","-0.25"\n"cfg.10","2"\n"cfg.8","1.5"\n',
        "/mes données/cfg.8 1.5\n../mes données/cfg.9\t-0.25\n./cfg.10: 2\n",
        "8\t1.5\r\n9\t-0.25\r\n10\t2\r\n".encode("utf-16"),
    ],
)
def test_factor_file_accepts_common_dialects(content, tmp_path):
    assert read_factors(content, tmp_path) == FACTORS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\n2\n", "2 factors for 3 configurations"),
        ("1\n2\n3\n4\n", "4 factors for 3 configurations"),
        ("1 1\n2 1\n3 1\n", "no reweighting factor for /mes données/cfg.8 and 2 more"),
        ("cfg.8 1\ncfg.9 1\ncfg.100 1\n", "no reweighting factor for /mes données/cfg.10"),
        ("".join(f"{row},1\n" for row in range(12)), "counts rows from 0"),
        ("8 1\n9 1\n9 2\n10 1\n", "several factors"),
        ("8 1\ncfg.8 2\n9 1\n10 1\n", "several factors"),
        ("8 1\n1\n10 1\n", "line 2: either every line"),
        ("1\nnan\n1\n", "line 2: .* not a finite number"),
        ("1\n-1\n0\n", "sum must not be zero"),
        ("# nothing\n", "holds no reweighting factors"),
        (bytes(range(256)), "w.txt"),
    ],
)
def test_invalid_factor_file_raises_one_line_error(content, message, tmp_path):
    with pytest.raises(InputError, match=message) as error_info:
        read_factors(content, tmp_path)
    assert "\n" not in str(error_info.value)


def test_replica_factors_require_unambiguous_keys(tmp_path):
    assert read_factors("r1/n2 4\nr1/n1 3\nr0/n2 2\nr0/n1 1\n", tmp_path, REPLICA_NAMES) == [1, 2, 3, 4]
    assert read_factors("1 .5\n2 2\n1 3\n2 4\n3 5\n", tmp_path, [*REPLICA_NAMES, "/d/r1/n3"]) == [0.5, 2, 3, 4, 5]
    for content in ("1 .5\n2 2\n1 3\n2 4\n", "1 .5\n2 2\n", "n1 1\nn2 2\n"):
        with pytest.raises(InputError, match="stands for both"):
            read_factors(content, tmp_path, REPLICA_NAMES)


@pytest.mark.parametrize("weights", [FACTORS, np.array(FACTORS), {"cfg.10": 2, np.int64(8): 1.5, 9: -0.25}])
def test_weights_accept_sequences_and_mappings(weights):
    assert build_weighted_chain(build_named_run(NAMES), weights).weights.tolist() == FACTORS


def test_analyze_stores_factors_and_rejects_missing_factor(tmp_path):
    analyze(build_named_run(NAMES, tmp_path), weights=FACTORS)
    with pytest.raises(InputError, match="2 factors"):
        analyze(tmp_path, weights=[1, 1])
    assert analyze(tmp_path).chain.weights.tolist() == FACTORS
    add_correlators(Run.open(tmp_path), "/mes données/cfg.7", np.ones((1, 3, 1, 1)))
    with pytest.raises(InputError, match=r"no reweighting factor for /mes données/cfg\.7"):
        analyze(tmp_path)


def test_analyze_requires_weights_for_openqcd(tmp_path):
    run = build_named_run(NAMES, tmp_path, format="openqcd")
    with pytest.raises(InputError, match='weights="none"'):
        analyze(run)
    analyze(run, weights="none")
    assert analyze(tmp_path).to_dict()["reweighted"] is False


def test_jackknife_samples_equal_weighted_means():
    rng = np.random.default_rng(0)
    values = rng.standard_normal(12)
    weights = rng.normal(1, 1, 12)
    blocks = np.arange(12).reshape(4, 3)
    expected = [np.average(np.delete(values, block), weights=np.delete(weights, block)) for block in blocks]
    for scale in (1, -1e-30):
        assert compute_jackknife_mean(
            values, 4, Chain.from_lengths(12, weights=scale * weights)
        ).samples == pytest.approx(expected)
    with pytest.raises(InputError, match="one block outweighs"):
        compute_jackknife_mean(values[:3], 3, Chain.from_lengths(3, weights=[5, 1, -2]))


def test_reweighting_shifts_energy_to_target_ensemble():
    """A configuration's energy is 0.6 + 0.01 x. The factors 1 + 0.7 x, some negative, move ⟨x⟩ from 0 to 0.7."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal(600)
    C = synthetic.build_single_operator([0.6], [1.0]).sample(rng, 600, noise=1e-3)
    run = build_run((C * np.exp(-0.01 * np.outer(x, range(9)))[..., None, None])[:, None])
    for weights, expected in (("none", 0.6), (1 + 0.7 * x, 0.607)):
        energy = analyze(run, weights=weights).level(1).energy
        assert abs(energy.value - expected) < 3 * energy.error < 0.003
    assert "too few effective" in analyze(run, weights=np.exp(8 * x)).level(1).reason
