import numpy as np
import pytest
from analysis import synthetic

from wilsonzoo.analysis import spectrum
from wilsonzoo.errors import InputError
from wilsonzoo.plots.lines_card import draw_quality_figures
from wilsonzoo.plots.loops import draw_against_area
from wilsonzoo.plots.spectrum import plot_effective_masses, plot_potential
from wilsonzoo.schemas.quality import Timing
from wilsonzoo.store.model_directory import find_config

both_plots = pytest.mark.parametrize("plot", [plot_effective_masses, plot_potential])
pytestmark = pytest.mark.filterwarnings("error")


def build_spectrum(configuration_count, separations=(2, 3), states=3):
    rng = np.random.default_rng(0)
    correlators = {r: synthetic.draw_network_basis(rng).sample(rng, configuration_count, t_max=16) for r in separations}
    return spectrum(correlators, t0=0, states=states)


def get_legend_labels(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def get_points(axes):
    return [point for container in axes.containers for point in container.lines[0].get_xydata().tolist()]


@both_plots
def test_single_model_shows_all_levels(plot, tmp_path, saved_figures):
    plot({r"$\broken$": build_spectrum(30)}, tmp_path / "figure.png")
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert get_legend_labels(saved_figures[0]) == ["n = 0", "n = 1", "n = 2"]


@both_plots
def test_legend_shows_model_names_literally(plot, tmp_path, saved_figures):
    plot({"_mine": build_spectrum(30), r"$\broken$": build_spectrum(20, (3, 4))}, tmp_path / "figure.pdf")
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert get_legend_labels(saved_figures[0]) == ["_mine", r"$\broken$"]


@pytest.mark.parametrize(
    ("correlators", "expected_texts", "expected_points"),
    [(np.zeros((20, 4, 2, 2)), ["no signal"], []), (np.ones((1, 2, 1, 1)), [], [[0, 0]])],
)
def test_mass_plot_without_fit_has_no_band(correlators, expected_texts, expected_points, tmp_path, saved_figures):
    plot_effective_masses({"model": spectrum({1: correlators}, t0=0, states=2)}, tmp_path / "figure.png")
    (axes,) = saved_figures[0].axes
    assert [text.get_text() for text in axes.texts] == expected_texts
    assert get_points(axes) == expected_points
    assert not axes.patches


@pytest.mark.parametrize("correlators", [np.zeros((20, 4, 2, 2)), np.ones((1, 2, 1, 1))])
def test_potential_plot_without_fit_states_reason(correlators, tmp_path, saved_figures):
    result = spectrum({1: correlators}, t0=0, states=2)
    plot_potential({"model": result}, tmp_path / "figure.png")
    (axes,) = saved_figures[0].axes
    assert result.level(1).reason
    assert [text.get_text() for text in axes.texts] == [f"no energies: {result.level(1).reason}"]
    assert get_points(axes) == []


def test_noisy_points_do_not_set_y_limits(tmp_path, saved_figures):
    result = build_spectrum(30, (3,), states=1)
    plot_effective_masses({"model": result}, tmp_path / "figure.png")
    low, high = saved_figures[0].axes[0].get_ylim()
    assert low < result.level(3).energy.value < high < low + 0.1


def test_gain_plot_omits_missing_values():
    ratios = {"deformed": [(2.0, 0.1), None], "multihit": [(3.0, None), (9.0, 1.0)], "unmeasured": [None, None]}
    (axes,) = draw_against_area([1, 4], ratios, "ratio", relative_to_plain=True).axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["plain", "deformed", "multihit"]
    assert get_points(axes) == [[1, 2], [1, 3], [4, 9]]


@both_plots
def test_plot_rejects_invalid_input(plot, tmp_path):
    with pytest.raises(InputError, match="no levels"):
        plot({}, tmp_path / "figure.png")
    with pytest.raises(InputError, match=r"unsupported figure format.*got \.docx"):
        plot({"model": build_spectrum(2, (1,), 1)}, tmp_path / "figure.docx")
    assert not list(tmp_path.iterdir())


def test_card_shows_timing_of_each_operator():
    timing = Timing(wilsonzoo_version="0", hardware="a GPU", threads=1, seconds={"ape": 0.02, "model": 0.3})
    quality = find_config("lines-su3-b6.0").quality[0].replace_timings([timing])
    *_, timing_figure = draw_quality_figures(quality)
    (axes,) = timing_figure.axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["this model", "ape"]
    assert [bar.get_width() for bar in axes.patches] == [0.3, 0.02]
    assert 0 < axes.get_xticks()[1] < 0.3
