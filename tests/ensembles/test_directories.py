"""Copies, moves, replicas and stray files give the result of the clean directory, or an error that names them."""

import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from ensemble_files import assert_same_analysis, copy_files, measure, read_tree, write_gauge_copy
from helpers import draw_gauge_field, generate_wilson_fields, write_field

import wilsonzoo
from wilsonzoo import InputError
from wilsonzoo.ensembles.configuration import create_origin
from wilsonzoo.ensembles.identity import IdentityTable
from wilsonzoo.ensembles.index import build_index
from wilsonzoo.ensembles.naming import find_restart_files
from wilsonzoo.runs.binning import binned

pytestmark = pytest.mark.filterwarnings("ignore::wilsonzoo.errors.SkippedConfigurationsWarning")

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "data" / "format_v1"


@pytest.fixture(autouse=True)
def _work_in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def files(replicas):
    return copy_files(replicas[0], "cfgs/cfg.{}")


@pytest.mark.parametrize("name", ["cfg.7.coulomb", "a_fixed.7", "fixed/cfg.7", "copy", "cfg.07"])
def test_gauge_copy_counts_once(files, replicas, name):
    write_gauge_copy(files[6], Path("cfgs", name))
    with pytest.warns(UserWarning, match="counted 1 copies"):
        run = measure("cfgs", "run")
    assert_same_analysis(run, measure(replicas[0]))
    assert_same_analysis("run", run)


def test_signature_identifies_gauge_fixed_file_of_another_code(gauge_files):
    table = IdentityTable()
    names = ["glu_su3_4x6x8x10_b5.8.nersc_gauge", "glu_su3_4x6x8x10_b5.8.coulomb.nersc_ncxnc", "milcv5_su3_l4444"]
    origins = [create_origin(wilsonzoo.read_gauge(gauge_files / name), name) for name in names]
    assert len({origin.fingerprint for origin in origins}) == 3
    assert [table.add_configuration(origin.fingerprint, origin.signature) for origin in origins] == [0, 0, 1]


def test_signatures_of_large_lattice_do_not_collide():
    """The scatter is that of 96³×192, where one mean plaquette to 1e-7 would collide thousands of times."""
    signatures = np.random.default_rng(0).normal(0.6, 2.5e-5, (3000, 16))
    table = IdentityTable()
    assert [table.add_configuration(None, tuple(row)) for row in signatures] == list(range(3000))
    assert [table.find_identity(None, tuple(row + 1e-6)) for row in signatures] == list(range(3000))


@pytest.mark.parametrize("copy_name", ["a.1", "z.1"])
def test_gauge_copy_of_training_file_is_left_out(files, copy_name):
    model = wilsonzoo.fine_tune(FIXTURE_DIRECTORY / "models/lines-soap", files, "tuned", count=1, steps=1)
    write_gauge_copy(files[0], Path("cfgs", copy_name))
    files[0].unlink()
    with pytest.warns(UserWarning, match="left out 1 configurations that the model was trained on"):
        assert wilsonzoo.analyze(wilsonzoo.apply(model, "cfgs")).configurations == 7


def test_version_1_model_leaves_out_copy_beside_training_file():
    trained_on, other = copy_files(sorted((FIXTURE_DIRECTORY / "ensembles/su3").iterdir()), "cfgs/cfg.{}")
    write_gauge_copy(trained_on, Path("cfgs/a.1"))
    wilsonzoo.convert("cfgs/a.1", "cfgs/b.1.nersc", wilson_beta=5.8)
    run = wilsonzoo.apply(FIXTURE_DIRECTORY / "models/fine-tuned", ["cfgs/b.1.nersc", trained_on, other])
    assert [Path(record.origin.name).name for record in run.in_order()] == ["cfg.2"]


@pytest.mark.parametrize("new_numbers", [range(1, 9), range(6, 9)], ids=["all files", "new files"])
@pytest.mark.parametrize("access", ["move", "move and prune", "copy", "symlink", "dotdot"])
def test_relocated_directory_extends_same_streams(replicas, access, new_numbers):
    for name, chain in zip("ab", replicas, strict=True):
        copy_files(chain, f"old/{name}/cfg.{{}}")
    factors = {f"{name}/cfg.{k}": k + (name == "b") / 2 for name in "ab" for k in range(1, 9)}
    expected = measure("old", weights=factors)
    measure("old/*/cfg.[1-5]", "run", weights=factors)
    directory = "old/a/.." if access == "dotdot" else "moved"
    if access == "symlink":
        Path(directory).symlink_to("old")
    elif access != "dotdot":
        (shutil.copytree if access == "copy" else shutil.move)("old", directory)
    if access == "move and prune":
        for path in Path(directory).glob("*/cfg.[1-5]"):
            path.unlink()
    run = measure(f"{directory}/*/cfg.[{new_numbers[0]}-8]", "run", weights=factors)
    assert_same_analysis("run", expected)
    assert [stream.numbers for stream in wilsonzoo.analyze(run).chain.streams] == [tuple(range(1, 9))] * 2
    assert_same_analysis(binned(run, 2), binned(expected, 2))


def test_stored_factors_follow_moved_files(files):
    expected = measure(files, "run", weights=np.arange(1.0, 9))
    shutil.move("cfgs", "moved")
    assert_same_analysis(measure("moved", "run"), expected)
    assert all("moved" in name for name in wilsonzoo.analyze("run").chain.names)


@pytest.mark.parametrize("shards", [[None], ["1/2", "0/2"], ["2/3", "0/3", "1/3"]], ids=str)
def test_rejected_trajectories_count_each_time(replicas, shards):
    indices = [0, 1, 1, 1, 2, 3, 3, 4]
    paths = copy_files([replicas[0][index] for index in indices], "cfgs/conf.{:04}", range(10, 90, 10))
    paths[2].unlink()
    paths[2].symlink_to(paths[1].name)
    for shard in shards:
        measure("cfgs", "run", shard=shard, weights=np.arange(1.0, 9))
    result = wilsonzoo.analyze("run")
    assert result.chain.weights.tolist() == list(range(1, 9))
    [actual] = result.correlators.values()
    np.testing.assert_array_equal(actual, measure(replicas[0]).correlators()[1][indices])
    assert len(binned(wilsonzoo.Run.open("run"), 1).in_order()) == 8


@pytest.mark.parametrize(
    "directories",
    ["job1 job1 job1 job1 job2 job2 job2 job2", "c c c a a a b b", "93 91 92 97 95 94 96 90"],
    ids=["two jobs", "three directories", "one file per job"],
)
def test_job_directories_form_one_stream(replicas, directories):
    chain = [replicas[0][index] for index in (0, 1, 2, 2, 2, 3, 4, 5)]
    for number, (source, directory) in enumerate(zip(chain, directories.split(), strict=True), 1):
        copy_files([source], f"cfgs/{directory}/cfg.{{}}", [number])
    factors = np.arange(1.0, 9)
    expected = measure(copy_files(chain, "flat/cfg.{}"), weights=factors)
    run = measure("cfgs", "run", weights=factors)
    assert_same_analysis(run, expected)
    assert_same_analysis(binned(run, 2), binned(expected, 2))


@pytest.mark.parametrize("directories", [["a", "b"], ["r0", "r1", "r2"]])
def test_replica_directories_stay_apart_with_consecutive_numbers(directories):
    names = [f"/{directory}/cfg.{3 * index + k}" for index, directory in enumerate(directories) for k in range(3)]
    assert len(build_index([], names).streams) == len(directories)


def test_repeat_counts_after_spacing_changes(replicas):
    paths = copy_files([replicas[0][index] for index in (0, 1, 2, 3, 4, 4, 5)], "cfg.{}", [1, 2, 3, 4, 10, 20, 30])
    assert wilsonzoo.analyze(measure(paths)).chain.lengths == [7]


def test_numbered_restart_files_are_told_from_a_series():
    assert find_restart_files(["/conf.0100", "/conf.save.00", "/conf.save.01"]) == {"/conf.save.00", "/conf.save.01"}
    assert not find_restart_files(["/conf.save.08", "/conf.save.09", "/conf.save.10"])


def test_repeat_counts_after_first_file_was_deleted(replicas):
    paths = copy_files([replicas[0][index] for index in (0, 1, 2, 2)], "cfgs/cfg.{}")
    measure(paths[:3], "run")
    for path in paths[:3]:
        path.unlink()
    assert wilsonzoo.analyze(measure("cfgs", "run")).chain.lengths == [4]


@pytest.mark.parametrize("restart_index", [4, 5], ids=["last configuration", "later trajectory"])
def test_restart_file_is_passed_over(replicas, restart_index):
    copy_files(replicas[0][:5], "cfgs/conf.{}")
    shutil.copy(replicas[0][restart_index], "cfgs/conf.save")
    with pytest.warns(UserWarning, match=r"passed over 1 entries.*conf\.save"):
        assert_same_analysis(measure("cfgs", "run"), measure(replicas[0][:5]))
    copy_files(replicas[0][5:], "cfgs/conf.{}", [6, 7, 8])
    shutil.copy(replicas[0][-1], "cfgs/conf.save")
    assert_same_analysis(measure("cfgs/conf.*", "run"), measure(replicas[0]))


def test_misplaced_copy_is_reported_until_it_is_replaced(files, replicas):
    shutil.copy(files[5], files[1])
    with pytest.raises(InputError, match=r"cfg\.6: it is the same configuration as .*cfg\.2"):
        measure("cfgs", "run")
    shutil.copy(replicas[0][1], files[1])
    assert_same_analysis(measure("cfgs", "run"), measure(replicas[0]))


def test_compressed_files_and_subdirectories_are_read(replicas, cli):
    copy_files(replicas[0][:3], "cfgs/r0/cfg.{}.gz")
    copy_files(replicas[0][3:], "cfgs/r0/cfg.{}", range(4, 9))
    copy_files(replicas[1], "cfgs/r1/cnfg/cfg.{}.gz")
    Path("cfgs/logs").mkdir()
    Path("cfgs/r1/loop").symlink_to("..")
    Path("cfgs/r0/job.log").write_text("started")
    with warnings.catch_warnings(action="always"):
        printed = cli("apply", "straight", "cfgs", "-o", "cfgs/run", "--r", "1", "--t-max", "2")
    assert "passed over 3 entries" in printed
    expected = measure([*copy_files(replicas[0], "clean/r0n{}"), *copy_files(replicas[1], "clean/r1n{}")])
    assert_same_analysis(measure("cfgs", "cfgs/run"), expected)


def test_stray_geometry_and_dangling_symlink_are_named(files, replicas):
    write_field(Path("cfgs/a_test.0"), draw_gauge_field((4, 4, 4, 6), 3))
    write_field(Path("cfgs/cfg.0"), draw_gauge_field((2, 4, 4, 4), 3))
    Path("cfgs/cfg.9").symlink_to("archived")
    for ensemble in ("cfgs", sorted(Path("cfgs").iterdir())):
        with pytest.raises(InputError, match=r"a_test\.0: dims mismatch.*\n.*cfg\.0: dims.*\n.*cfg\.9: is a symbolic"):
            measure(ensemble, "run")
        assert_same_analysis("run", measure(replicas[0]))
    with pytest.warns(UserWarning, match="left out .*a_test"):
        tuned = wilsonzoo.fine_tune(FIXTURE_DIRECTORY / "models/lines-soap", "cfgs", "tuned", count=2, steps=1)
    fingerprints = tuple(wilsonzoo.read_gauge(path).fingerprint for path in files[:2])
    assert wilsonzoo.load(tuned).config.provenance.trained_on == fingerprints


def test_recommend_samples_distinct_valid_files(files):
    write_field(Path("cfgs/a_test.0"), draw_gauge_field((4, 4, 4, 6), 3))
    copy_files(files, "cfgs/backup/cfg.{}")
    assert wilsonzoo.recommend("cfgs", count=30, r=np.int64(1)).configurations == 8


def test_fields_in_several_calls_form_one_chain(replicas):
    fields = [wilsonzoo.read_gauge(path) for path in replicas[0]]
    chain = [fields[index] for index in (0, 1, 1, 2, 3, 4, 4, 5, 6, 7)]
    for part in (chain[:3], chain[:5], chain[5:8], chain, chain[8:]):
        measure(iter(part), "run")
    result = wilsonzoo.analyze("run")
    assert result.chain.names == [f"field {number}" for number in range(10)]
    assert_same_analysis("run", measure(chain))
    with pytest.raises(InputError, match="positions 0 and 2 are equal"):
        measure([fields[0], fields[1], fields[0]])


def test_flipped_bit_is_named_and_measured_again(files):
    expected = measure(files)
    run = measure(files, "run")
    path = run.get_record_path(run.in_order()[2].origin.fingerprint)
    content = path.read_bytes()
    for offset in range(0, len(content), 7):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        try:
            assert_same_analysis("run", expected)
        except InputError as error:
            assert f"{path.name} is damaged" in str(error)
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(InputError, match=r"cfg\.3 fails its checksum"):
        wilsonzoo.analyze("run")
    measure(files, "run")
    assert_same_analysis("run", expected)


def test_latin_1_names_work(replicas, cli):
    directory = os.fsdecode(b"donn\xe9es")
    copy_files(replicas[0], Path(directory, os.fsdecode(b"cfg\xe9.{}")))
    options = ["--r", "1", "--t-max", "2"]
    cli("apply", "straight", directory, "-o", f"run-{directory}", *options)
    cli("analyze", f"run-{directory}", "--exclude", os.fsdecode(b"cfg\xe9.3"), "--export", "a.csv", "--export", "a.npz")
    assert_same_analysis(measure(directory, f"run-{directory}"), measure(replicas[0]))
    with pytest.raises(InputError, match="valid UTF-8"):
        wilsonzoo.fine_tune(FIXTURE_DIRECTORY / "models/lines-soap", directory, "tuned", steps=1)


@pytest.mark.parametrize("r", [np.int64(2), (2,), np.array([2]), np.array(2), range(2, 3), iter([np.int32(2)])])
def test_numpy_integers_and_tuples_work(files, r):
    run = measure(files, r=r, t_max=np.int64(2), shard=(np.int64(0), np.int64(1)), wilson_beta=np.float64(5.8))
    result = wilsonzoo.analyze(run, t0=np.int64(0), blocks=np.int64(4), skip=np.int64(1))
    assert [level.r for level in result.levels] == [2]


def test_invalid_python_arguments_raise_input_error(files):
    field = wilsonzoo.read_gauge(files[0])
    for ensemble in ([files[1], field], [field, files[1]], 5, [], [5]):
        with pytest.raises(InputError):
            measure(ensemble)
    for options in ({"r": 1.5}, {"r": "2"}, {"r": [(1,)]}, {"t_max": "2"}, {"wilson_beta": -1}, {"anisotropy": 0}):
        with pytest.raises(InputError):
            measure(files, **options)
    with pytest.raises(InputError, match="strides"):
        wilsonzoo.apply(FIXTURE_DIRECTORY / "models/shifts-direct", generate_wilson_fields((4, 4, 4), 1), stride=10**30)


def test_refused_commands_change_nothing(files, cli):
    measure(files, "run", weights=np.arange(1.0, 9))
    Path("factors.txt").write_text("0.5\n1.5\n" * 4)
    Path("taken.npz").touch()
    before = read_tree(".")
    new_settings = ["--weights", "factors.txt", "--anisotropy", "1"]
    for refused in (["--t0", "9"], ["--exclude", "cfg.99"], ["--export", "new.csv", "--export", "taken.npz"]):
        cli("analyze", "run", *new_settings, *refused, status=2)
    cli("apply", "straight", "cfgs", "-o", "run", *new_settings, status=2)
    with pytest.raises(InputError):
        wilsonzoo.analyze("run", weights="none", t0=9)
    assert read_tree(".") == before
