"""The ranking of `list --spacing`. β = 5.8, 6.0 and 6.281 are a = 0.136, 0.093 and 0.060 fm."""

import math

import pytest
from assessed_configs import build_assessed_config
from universal_models import UNIVERSAL_SPEC

from wilsonzoo.cards.ranking import Ensemble, explain_ranking, rank_models
from wilsonzoo.cards.summary import ModelFilter, build_catalogue_row

CONFIGS = {
    "coarse": build_assessed_config("coarse", {5.8: (0.3, 0.4), 6.0: (0.5, 2.8)}),
    "medium": build_assessed_config("medium", {5.8: (0.7, 1.8), 6.0: (0.3, 0.5)}),
    "worse": build_assessed_config("worse", {6.0: (3, 3)}),
}
UNIVERSAL = build_assessed_config("universal", {5.8: (0.5, 0.6), 6.281: (0.5, 0.6), None: (0.6, 0.7)}, UNIVERSAL_SPEC)


def rank_names(configs, **ensemble):
    return [candidate.name for candidate in rank_models(configs, Ensemble(**ensemble))]


@pytest.mark.parametrize(
    ("ensemble", "expected"),
    [
        ({"spacing": 0.093}, ["medium", "ape", "coarse", "worse"]),
        ({"spacing": 0.09}, ["medium", "ape", "coarse", "worse"]),
        ({"spacing": 0.1}, ["medium", "ape", "coarse"]),
        ({"spacing": 0.115}, ["ape", "medium", "coarse"]),
        ({"spacing": 0.136}, ["coarse", "ape", "medium"]),
        ({"spacing": 0.085}, ["ape"]),
        ({"spacing": 0.15}, ["ape"]),
        ({"spacing": 0.093, "group": "su2"}, ["ape"]),
        ({"spacing": 0.093, "action": "other"}, ["ape", "medium", "coarse", "worse"]),
    ],
)
def test_model_precedes_ape_only_where_all_levels_are_better(ensemble, expected):
    assert rank_names(CONFIGS, **ensemble) == expected


def test_ratios_are_interpolated_in_logarithm_of_spacing():
    best = rank_models(CONFIGS, Ensemble(spacing=0.1))[0]
    weight = math.log(100 / 93) / math.log(136 / 93)
    assert (best.ground_state_ratio, best.max_excited_ratio) == pytest.approx((0.3 + 0.4 * weight, 0.5 + 1.3 * weight))
    assert best.evidence == "interpolated, 0.093–0.136 fm"


def test_insignificant_gain_does_not_beat_ape():
    assert rank_names({"tie": build_assessed_config("tie", {6.0: (0.3, 0.99)})}, spacing=0.093) == ["ape", "tie"]


def test_level_without_ratio_is_judged_by_its_difference():
    data = build_assessed_config("noisy", {6.0: (0.3, 1.5)}).model_dump()
    for level in data["quality"][0]["levels"]:
        level["ratio_to_ape"] = None
    assert rank_names({"noisy": type(UNIVERSAL)(**data)}, spacing=0.093) == ["ape", "noisy"]


def test_explanation_names_best_model_for_ground_state():
    ensemble = Ensemble(spacing=0.115)
    assert "static potential alone, take coarse" in explain_ranking(rank_models(CONFIGS, ensemble), ensemble)


@pytest.mark.parametrize(
    ("ensemble", "expected"),
    [
        ({"spacing": 0.093}, "medium"),
        ({"spacing": 0.115}, "universal"),
        ({"spacing": 0.07}, "universal"),
        ({"spacing": 0.059}, "ape"),
        ({"spacing": 0.1, "action": "other"}, "universal"),
        ({"spacing": 0.07, "action": "other"}, "ape"),
    ],
)
def test_universal_model_is_ranked_by_its_assessments(ensemble, expected):
    assert rank_names(CONFIGS | {"universal": UNIVERSAL}, **ensemble)[0] == expected


def test_filters_match_range_of_universal_model():
    assert ModelFilter(beta=5.9, r=(30,), group="su3").matches_model("universal", UNIVERSAL)
    assert not ModelFilter(beta=6.5).matches_model("universal", UNIVERSAL)
    assert build_catalogue_row("universal", UNIVERSAL)[3:6] == ("any", "0.06–0.17", "any")


def test_list_command_ranks_filtered_models(cli):
    entries = cli("list", "b6", "--spacing", "0.06", "--r", "7", "--json")
    assert [entry["name"] for entry in entries] == [
        "lines-su3-b6.281",
        "ape",
        "lines-su3-b6.0",
        "lines-su3-b6.281-paper",
    ]
    assert entries[0]["command"] == "wilsonzoo apply lines-su3-b6.281 cfgs -o run"
    assert [entry["name"] for entry in cli("list", "b6", "--spacing", "0.06", "--r", "11", "--json")] == ["ape"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--spacing 93", "spacing: Input should be less than or equal to 0.3"),
        ("--spacing 0", "spacing: Input should be greater"),
        ("--spacing nan", "spacing"),
        ("--spacing 0.1 --action clover", "'wilson' or 'other'"),
        ("--spacing 0.1 --dims 8,8,8", "dims"),
        ("--spacing 0.1 --loop 4x4", "ranks interpolators"),
        ("--dims 8,8,8,8", "add --spacing"),
    ],
)
def test_list_command_rejects_invalid_ensemble(cli, options, message):
    assert message in cli("list", *options.split(), status=2)
