"""The generated files of the landing page: its figure, and the table of answers that the chooser looks up."""

import json
from collections.abc import Mapping
from itertools import product
from typing import get_args

from matplotlib.figure import Figure

from wilsonzoo.cards.gains import EnsembleGain, compute_gains
from wilsonzoo.cards.ranking import (
    RANKING_COLUMNS,
    RANKING_LEGEND,
    WILSON_OPTIONS,
    Action,
    Ensemble,
    explain_ranking,
    rank_models,
)
from wilsonzoo.plots.gains import QUANTITIES, draw_ratio_against_spacing
from wilsonzoo.plots.lines_card import draw_spectrum
from wilsonzoo.schemas.base import Group
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.universal import MAX_SPACING_FM, MIN_SPACING_FM
from wilsonzoo.workflows.site.costs import (
    COST_COLUMNS,
    CostEstimator,
    create_estimator,
    describe_estimates,
    format_cost_cells,
)

_GROUPS: tuple[Group, ...] = ("SU(2)", "SU(3)")
SPATIAL_EXTENTS = (8, 10, 12, 16, 20, 24, 28, 32, 36, 40, 48, 56, 64, 72, 80, 96)
TIME_EXTENTS = (8, 12, 16, 20, 24, 32, 40, 48, 56, 64, 72, 80, 96, 112, 128, 144, 192)


def render_chooser_data(configs: Mapping[str, ModelConfig]) -> str:
    """Return a script that defines `CHOOSER` for site/assets/chooser.js. A page on disk cannot fetch JSON.

    `answers[group][action]` has an answer for each spacing in units of 0.001 fm. Each of its rows has the key of an
    entry of `costs`, which has the cells for each lattice "LxT".
    """
    gains_by_model = {name: compute_gains(config) for name, config in configs.items()}
    estimators: dict[str, CostEstimator] = {}

    def build_answer(ensemble: Ensemble) -> dict[str, object]:
        candidates = rank_models(configs, ensemble, gains_by_model)
        rows = []
        for candidate in candidates:
            estimator = create_estimator(candidate.name, configs, ensemble.spacing)
            if estimator:
                estimators.setdefault(estimator.key, estimator)
            rows.append({"cells": candidate.format_cells(), "costs": estimator and estimator.key})
        return {"command": candidates[0].command, "reason": explain_ranking(candidates, ensemble), "rows": rows}

    steps = range(round(1000 * MIN_SPACING_FM), round(1000 * MAX_SPACING_FM) + 1)
    answers = {
        group: {
            action: {step: build_answer(Ensemble(spacing=step / 1000, group=group, action=action)) for step in steps}
            for action in get_args(Action)
        }
        for group in _GROUPS
    }
    data = {
        "columns": [*RANKING_COLUMNS, *COST_COLUMNS],
        "legend": f"{RANKING_LEGEND} {describe_estimates(configs)}",
        "wilsonOptions": WILSON_OPTIONS,
        "spacings": [MIN_SPACING_FM, MAX_SPACING_FM],
        "extents": {"L": SPATIAL_EXTENTS, "T": TIME_EXTENTS},
        "answers": answers,
        "costs": {key: _tabulate_costs(estimator) for key, estimator in estimators.items()},
        "missingCosts": format_cost_cells(None),
    }
    return f"const CHOOSER = {json.dumps(data, ensure_ascii=False, separators=(',', ':'))};\n"


def draw_overview(configs: Mapping[str, ModelConfig]) -> list[Figure]:
    """Return panels of a spectrum, and of the gain of the best network at each assessed Wilson coupling."""
    best_gains: list[EnsembleGain] = []
    for name, config in configs.items():
        for gain in compute_gains(config):
            if gain.is_wilson and gain.spacing and MIN_SPACING_FM <= gain.spacing <= MAX_SPACING_FM:
                ensemble = Ensemble(spacing=gain.spacing)
                if rank_models(configs, ensemble)[0].name == name:
                    best_gains.append(gain)
    if not best_gains:
        return []
    spectrum = draw_spectrum(max((gain.quality for gain in best_gains), key=lambda quality: quality.configurations))
    return [spectrum, *(draw_ratio_against_spacing(best_gains, quantity) for quantity in QUANTITIES)]


def _tabulate_costs(estimator: CostEstimator) -> dict[str, list[str]]:
    return {
        f"{L}x{T}": format_cost_cells(estimator.estimate_cost((L, L, L, T)))
        for L, T in product(SPATIAL_EXTENTS, TIME_EXTENTS)
    }
