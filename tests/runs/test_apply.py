import json
import shutil

import numpy as np
import pytest
from helpers import build_test_interpolator, draw_gauge_field, randomize_weights, write_field

import wilsonzoo
from wilsonzoo import ChainSpec, GaugeField, InputError, Run
from wilsonzoo.ensembles.discovery import list_gauge_files
from wilsonzoo.formats import write_nersc


@pytest.fixture
def copies(ensemble, tmp_path):
    """The ensemble under names that sort wrongly as text, beside a log and a hidden file."""
    (tmp_path / "cfgs").mkdir()
    (tmp_path / "cfgs" / "job.log").write_text("started")
    (tmp_path / "cfgs" / "._cfg.1").write_text("left by macOS")
    return [shutil.copy(path, tmp_path / "cfgs" / f"cfg.{n}") for n, path in enumerate(ensemble, 1)]


def has_same_correlators(first, second):
    return all(np.array_equal(C, second.correlators()[r]) for r, C in first.correlators().items())


def test_apply_gives_same_run_for_all_input_forms(ensemble, copies, tmp_path):
    expected = wilsonzoo.apply("straight", (wilsonzoo.read_gauge(path) for path in ensemble))
    assert {r: C.shape for r, C in expected.correlators().items()} == dict.fromkeys((1, 2, 3), (12, 5, 1, 1))
    assert expected.correlators()[1][3, 1].item() == pytest.approx(
        wilsonzoo.read_gauge(ensemble[3]).averages.plaquette_temporal, abs=1e-6
    )
    for source in (tmp_path / "cfgs", str(tmp_path / "cfgs" / "cfg.*"), copies[::-1], [tmp_path / "cfgs", copies[0]]):
        assert has_same_correlators(wilsonzoo.apply("straight", source), expected)


def test_list_gauge_files_keeps_streams_apart(tmp_path):
    names = ["r1/n9", "r1/n10", "r2/n1", "r10/n1"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list_gauge_files([tmp_path / "*" / "*"]).paths == [tmp_path / name for name in names]


def test_run_stores_complex_correlators(ensemble, tmp_path):
    spec = {"group": "su3", "beta": 6, "dims": (4,) * 4, "separations": [2, 5], "weights": "complex"}
    run = wilsonzoo.apply(
        randomize_weights(build_test_interpolator(**spec, inputs={"kind": "plaquettes", "width": 2}), 0),
        ensemble[:2],
        tmp_path,
    )
    assert list(run.correlators()) == [2]
    assert np.abs(run.correlators()[2].imag).max() > 0
    assert has_same_correlators(run, Run.open(tmp_path))


def test_apply_resumes_without_measuring_twice(copies, tmp_path):
    expected = wilsonzoo.apply("straight", copies)
    wilsonzoo.apply("straight", copies[2:9], tmp_path / "run")
    for expected_count in (5, 0):
        run = wilsonzoo.apply("straight", copies, tmp_path / "run")
        assert has_same_correlators(run, expected)
        assert len(run.measurement_seconds) == expected_count
    assert has_same_correlators(Run.open(tmp_path / "run"), expected)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("ape", {}, "another model"),
        ("straight", {"r": [1]}, r"separations mismatch: got \(1,\), expected \(1, 2, 3\)"),
        ("straight", {"t_max": 3}, "t_max mismatch: got 3, expected 4"),
        ("straight", {"t_max": 8}, "t_max = 8 does not fit"),
        ("straight", {"r": 4}, "r = 4 does not fit"),
        ("straight", {"wilson_beta": 6.0}, "made at β = 5.8"),
    ],
)
def test_apply_rejects_other_model_or_options(ensemble, tmp_path, model, options, message):
    before = wilsonzoo.apply("straight", ensemble[:2], tmp_path)
    with pytest.raises(InputError, match=message):
        wilsonzoo.apply(model, ensemble, tmp_path, **options)
    assert Run.open(tmp_path).config == before.config
    assert has_same_correlators(before, Run.open(tmp_path))


def test_apply_reports_invalid_files_and_keeps_others(copies, tmp_path):
    copies[0].write_bytes(b"")
    copies[1].write_bytes(copies[1].read_bytes()[:-100])
    shutil.copy(copies[2], copies[6])
    write_field(copies[4], draw_gauge_field((6, 6, 6, 4), 3))
    with pytest.raises(InputError) as error:
        wilsonzoo.apply("straight", tmp_path / "cfgs", tmp_path / "run")
    lines = str(error.value).splitlines()
    assert [line.split(": ")[0] for line in lines[:4]] == [str(copies[n]) for n in (0, 1, 4, 6)]
    assert "same configuration" in lines[3]
    assert "dims mismatch: got (6, 6, 6, 4)" in lines[2]
    assert len(Run.open(tmp_path / "run").records) == 8


def test_apply_rejects_changed_file(copies, tmp_path):
    wilsonzoo.apply("straight", copies[:3], tmp_path / "run")
    shutil.copy(copies[5], copies[1])
    with pytest.raises(InputError, match="has changed"):
        wilsonzoo.apply("straight", copies[:3], tmp_path / "run")
    assert len(Run.open(tmp_path / "run").records) == 3


def test_apply_keeps_existing_user_files(ensemble, tmp_path):
    (tmp_path / "results.json").write_text("mine")
    with pytest.raises(InputError, match=r"would overwrite its results\.json"):
        wilsonzoo.apply("straight", ensemble, tmp_path)


def test_analyze_reports_damaged_record(ensemble, tmp_path):
    wilsonzoo.apply("straight", ensemble[:2], tmp_path)
    record = next((tmp_path / "configurations").iterdir())
    record.write_bytes(record.read_bytes()[:-8])
    with pytest.raises(InputError, match=f"{record.name} is damaged"):
        wilsonzoo.analyze(tmp_path)


def test_default_t0_is_zero_only_for_wilson_action(ensemble):
    unmarked = [GaugeField(wilsonzoo.read_gauge(path).links) for path in ensemble]
    runs = [
        wilsonzoo.apply("straight", source, wilson_beta=beta)
        for source, beta in ((ensemble, None), (unmarked, None), (unmarked, 5.8))
    ]
    assert [wilsonzoo.analyze(run).t0 for run in runs] == [0, 1, 0]
    loops = runs[0].correlators()[2].mean(0).ravel()
    assert [point.value for point in wilsonzoo.analyze(runs[1]).level(2).correlator[1:]] == pytest.approx(
        loops[1:] / loops[1]
    )


def test_analyze_notes_plaquette_outlier(ensemble):
    fields = [wilsonzoo.read_gauge(path) for path in ensemble]
    outlier = GaugeField(draw_gauge_field((6, 6, 6, 8), 3, spread=0.1).links, 5.8)
    assert not any("plaquette" in note for note in wilsonzoo.analyze(wilsonzoo.apply("straight", fields)).notes)
    assert "field 12" in wilsonzoo.analyze(wilsonzoo.apply("straight", [*fields, outlier])).notes[0]


def test_generate_resumes_and_rejects_other_chain(tmp_path):
    spec = ChainSpec(group="su2", dims=(3, 4, 5), beta=3.75, seed=2, thermalisation=3, separation=2)
    expected = [path.read_bytes() for path in wilsonzoo.generate(spec, 5, tmp_path / "complete")]
    paths = wilsonzoo.generate(spec, 3, tmp_path / "parts")
    paths[1].unlink()
    assert [path.read_bytes() for path in wilsonzoo.generate(spec, 5, tmp_path / "parts")] == expected
    assert wilsonzoo.read_gauge(paths[0]).wilson_beta == 3.75
    with pytest.raises(InputError, match="another chain, with SEED = '2'"):
        wilsonzoo.generate(spec.model_copy(update={"seed": 3}), 6, tmp_path / "parts")


def test_read_gauge_rejects_wrong_header_plaquette(tmp_path):
    field = draw_gauge_field((2, 3, 4, 2), 3)
    write_nersc(tmp_path / "cfg", field.links.numpy(), plaquette=0.9, link_trace=field.averages.link_trace, header={})
    with pytest.raises(InputError, match=r"cfg: the header states plaquette = 0\.9"):
        wilsonzoo.read_gauge(tmp_path / "cfg")


def test_read_gauge_matches_other_codes(gauge_files):
    entries = json.loads((gauge_files / "manifest.json").read_text())["files"]
    readable = [
        entry for entry in entries if entry.get("format", "").lower().startswith(("nersc", "ildg", "scidac", "milc"))
    ]
    assert len(readable) > 20
    for entry in (entry for entry in readable if not entry["file"].endswith("small")):
        field = wilsonzoo.read_gauge(gauge_files / entry["file"])
        assert (field.group, list(field.dims)) == (entry["group"], entry["dims"])
        expected = [entry[key] for key in field.averages._fields[1:]]
        assert field.averages[1:] == pytest.approx(expected, abs=3e-8)
