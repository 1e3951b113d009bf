import numpy as np
import pytest
from analysis import synthetic
from analysis.runs import build_block_diagonal, build_network_spec, build_run

from wilsonzoo.errors import InputError
from wilsonzoo.results.analyze import analyze
from wilsonzoo.schemas.model import Provenance
from wilsonzoo.workflows.figures import write_paper_figures

HISTORY = ((20, -3.0, -1.0), (40, -3.5, -1.8), (60, -3.6, -2.1))


def build_gapped_run(gaps, separations, spec, **measurement_fields):
    """Return a run with one operator for each of `gaps` above a linear potential."""
    rng = np.random.default_rng(2)
    blocks = []
    for gap in gaps:
        theories = [synthetic.build_single_operator([0.4 + 0.04 * r + gap], [1.0]) for r in separations]
        blocks.append(np.stack([theory.sample(rng, 20, 7, 1e-4) for theory in theories], 1))
    run = build_run(build_block_diagonal(*blocks), spec=spec, **measurement_fields)
    measurement = run.config.measurement.model_copy(update={"separations": separations})
    run.config = run.config.model_copy(update={"measurement": measurement})
    return run


@pytest.fixture
def run_with_history():
    run = build_gapped_run((0, 0.3, 0.31, 0.4), (3, 7), build_network_spec(4, 4))
    provenance = Provenance(
        wilsonzoo_version="0",
        training={"steps": 60},
        seconds=1,
        threads=1,
        device="cpu",
        level_history={3: HISTORY},
        insertions=(20, 40),
    )
    model = run.config.model.model_copy(update={"name": "paper", "provenance": provenance})
    run.config = run.config.model_copy(update={"model": model})
    return run


def build_run_with_channels(**measurement_fields):
    counts = {"Sigma_g+": 1, "Pi_u": 1}
    return build_gapped_run((0, 0.3), (1, 2, 3, 4), build_network_spec(counts, counts), **measurement_fields)


def test_figures_take_each_separation_from_first_run(run_with_history, tmp_path, saved_figures):
    write_paper_figures([run_with_history, build_run_with_channels(temporal_links="multihit")], tmp_path)
    mass_figure, energy_figure, history_figure = saved_figures
    *insertion_lines, loss_curve = history_figure.axes[1].lines
    assert [line.get_xdata()[0] for line in insertion_lines] == [20, 40]
    assert list(loss_curve.get_ydata()) == [-1.0, -1.8, -2.1]
    assert [(axes.get_title(), len(axes.containers)) for axes in mass_figure.axes] == [
        ("$r/a = 3$", 4),
        ("$r/a = 7$", 4),
    ]
    energies, gaps = ([curve.lines[0].get_xydata() for curve in axes.containers] for axes in energy_figure.axes)
    assert [points[:, 0].round().tolist() for points in energies] == [[3, 7]] * 4 + [[1, 2, 4]] * 2
    assert energies[0][1, 1] == analyze(run_with_history).level(7).energy.value
    assert len(gaps[0]) == 0
    assert gaps[5][:, 1] == pytest.approx(0.3, abs=2e-3)


def test_figures_command_warns_of_missing_history(cli, tmp_path):
    build_run_with_channels(path=tmp_path / "run")
    assert "`--r` must be among the separations of the runs (1, 2, 3, 4), got 3, 7" in cli("figures", "run", status=2)
    assert "no figure 1" in cli("figures", "run", "--r", "2,4", "--format", "svg")
    assert sorted(file.name for file in (tmp_path / "figures").iterdir()) == ["figure2.svg", "figure3.svg"]


@pytest.mark.parametrize("measurement_fields", [{"wilson_beta": 6.2}, {"temporal_links": "hyp1"}])
def test_figures_reject_incomparable_energies(run_with_history, tmp_path, measurement_fields):
    with pytest.raises(InputError, match="not comparable"):
        write_paper_figures([run_with_history, build_run_with_channels(**measurement_fields)], tmp_path)
