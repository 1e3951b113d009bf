"""Train a universal interpolator. Each step takes a configuration of some spacing, and a few random separations."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from wilsonzoo.errors import InputError
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lattice.geometry import list_orientations
from wilsonzoo.lines.measurement import Orbits
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.lines.universal.calibration import (
    get_calibration_times,
    measure_calibration,
    measure_spacing,
    select_planes,
)
from wilsonzoo.lines.universal.head import ConditionalHead
from wilsonzoo.lines.universal.operators import TrunkOperators, UniversalNetwork
from wilsonzoo.lines.universal.trunk import TrunkLayer
from wilsonzoo.runtime.distributed import get_process_count, get_process_rank
from wilsonzoo.schemas.channels import SPLIT_CHANNEL
from wilsonzoo.schemas.geometry import Separation, Vector, has_channel, to_separation
from wilsonzoo.schemas.lines import locate_blocks
from wilsonzoo.schemas.recipe import LinesRecipe, Loss
from wilsonzoo.schemas.run import get_default_t0
from wilsonzoo.schemas.universal import MAX_SPACING_FM, MIN_SPACING_FM, Calibration
from wilsonzoo.trainers.data import build_source
from wilsonzoo.trainers.distributed import all_reduce_tensors
from wilsonzoo.trainers.lines.loss import (
    average_level_losses,
    compute_gevp_eigenvalues,
    compute_orthogonality_loss,
)
from wilsonzoo.trainers.lines.patches import PatchSampler
from wilsonzoo.trainers.lines.stages import resolve_cut
from wilsonzoo.trainers.metrics import StepMetrics
from wilsonzoo.trainers.stage import Stage

_SEPARATION_COUNT = 3
"""A step takes one r from each of so many equal parts of the range."""
_MAX_SEPARATION_FM = 1.5
_SHORT_VECTOR_COMPONENT = 4
_SPACING_JITTER = 0.05
"""The standard deviation of a random factor on the measured spacing, so that the weights tolerate its error."""
_COVARIANCE_SITE_COUNT = 512
_MIN_SIGNAL = 0.03
"""A correlator that has decayed to this fraction is too noisy on one window to give a gradient."""
_LATE_TIME_WEIGHT = 0.5


def build_universal_stages(
    model: Interpolator, recipe: LinesRecipe, recipe_directory: Path, parent: Interpolator | None
) -> list[Stage]:
    """Return the one stage of `recipe`. `model` starts from the weights of `parent`, if there is one."""
    if model.spec.has_off_axis_head and not parent:
        raise InputError("`off_axis_factors` are trained on a finished trunk: give `start` and `training.off_axis`")
    trainer = _UniversalTrainer(model, recipe, recipe_directory)
    network = trainer.network
    inherited = _select_parent_weights(model, parent, adds_off_axis_head=recipe.training.off_axis) if parent else {}

    def initialize_model() -> None:
        add_initial_noise(network, torch.Generator().manual_seed(recipe.training.seed))
        model.load_state_dict(inherited, strict=False)

    trained = network.head if recipe.training.freeze_trunk else nn.ModuleList([network.trunk, network.head])
    if recipe.training.off_axis:
        assert network.off_axis_head
        trained = network.off_axis_head
    return [Stage(recipe.training, trained, trainer.source, initialize_model, trainer.compute_gradients)]


def _select_parent_weights(model: Interpolator, parent: Interpolator, *, adds_off_axis_head: bool) -> dict[str, Tensor]:
    """Return all weights of `parent`, or for gluelumps that start from Wilson lines those of the trunk's layers."""
    shapes = {name: weight.shape for name, weight in model.state_dict().items()}
    weights = parent.state_dict()
    if model.spec.has_adjoint_source and not parent.spec.has_adjoint_source:
        shapes = {name: shape for name, shape in shapes.items() if ".trunk." in name}
        weights = {name: weight for name, weight in weights.items() if name in shapes}
    elif adds_off_axis_head and not parent.spec.has_off_axis_head:
        shapes = {name: shape for name, shape in shapes.items() if ".off_axis_head." not in name}
    if {name: weight.shape for name, weight in weights.items()} != shapes:
        raise InputError(f"the model starts from {parent.config.name}, so it must have the same inputs and layers")
    return weights


def add_initial_noise(network: UniversalNetwork, generator: torch.Generator) -> None:
    """Give each projection rows of norm 1, and move the layers, which start as the identity, a little off it."""
    network.trunk.first.add_noise(1, generator)
    for layer in network.modules():
        if isinstance(layer, TrunkLayer):
            layer.mixing.add_noise(0.07, generator)
            if layer.factors is not None:
                layer.factors.add_noise(1, generator)
    if isinstance(network.head, ConditionalHead):
        network.head.insertion.add_noise(0.3, generator)
        network.head.factors.add_noise(1, generator)
    if network.off_axis_head:
        network.off_axis_head.insertion.add_noise(0.3, generator)


def compute_mass_loss(C: Tensor, t0: int, settings: Loss) -> tuple[Tensor, Tensor]:
    """Return the loss `[r]` of one channel's `C` `[r, t, i, j]`, and its penalties on the norms and the overlaps.

    The loss is m_eff(`t0`), plus half the mean effective mass up to the last time. That term is linearised in the
    correlator, which may be negative there.
    """
    eigenvalues = compute_gevp_eigenvalues(C, t0)
    first = eigenvalues[:, 0].clamp(min=1e-3)
    step_count = eigenvalues.shape[1]
    decay = first.detach()
    late_gain = eigenvalues[:, -1] / decay**step_count / step_count
    losses = -first.log() - _LATE_TIME_WEIGHT * late_gain * (decay ** (t0 + step_count) > _MIN_SIGNAL)
    if t0:
        losses = losses * (decay ** (t0 + 1) > _MIN_SIGNAL)
    norm_loss = C[:, 0].diagonal(0, -2, -1).log().square().sum(-1)
    penalties = settings.regulator * norm_loss + settings.orthogonality * compute_orthogonality_loss(C[:, 0])
    return average_level_losses(losses, settings.state_decay), penalties


def _draw_separations(max_r: int, generator: np.random.Generator) -> list[int]:
    edges = [max_r * part // _SEPARATION_COUNT for part in range(_SEPARATION_COUNT + 1)]
    return [int(generator.integers(low, high)) + 1 for low, high in pairwise(edges) if high > low]


def _draw_orbits(max_component: int, max_length: int, generator: np.random.Generator) -> Orbits:
    """Return one orientation of a face diagonal, of a body diagonal, of a short vector, and of any vector."""

    def draw_vector(limit: int) -> Separation:
        candidates = map(to_separation, combinations_with_replacement(range(limit + 1), 3))
        vectors = [r for r in candidates if not isinstance(r, int) and r <= max_length]
        weights = np.array(vectors) ** -2.0
        return vectors[generator.choice(len(vectors), p=weights / weights.sum())]

    def draw_diagonal(direction: Vector) -> Separation:
        multiple = generator.integers(min(max_component, int(max_length / math.hypot(*direction)))) + 1
        return to_separation(multiple * np.array(direction))

    limits = (min(max_component, _SHORT_VECTOR_COMPONENT), max_component)
    separations = [*map(draw_diagonal, [(1, 1, 0), (1, 1, 1)]), *map(draw_vector, limits)]
    orientations = {r: list_orientations(r, 3) for r in separations}
    return {r: [choices[generator.integers(len(choices))]] for r, choices in orientations.items()}


class _UniversalTrainer:
    def __init__(self, model: Interpolator, recipe: LinesRecipe, recipe_directory: Path) -> None:
        assert isinstance(model.operators, TrunkOperators)
        self._model = model
        self._inputs = model.operators.inputs
        self._settings = recipe.training
        self._stated_spacings = {(item.dims, item.wilson_beta): item.spacing for item in recipe.data.ensembles}
        self.network = model.operators.network
        if self._settings.windows < get_process_count():
            raise InputError(
                f"{get_process_count()} ranks need as many `training.windows`, got {self._settings.windows}"
            )
        self.source = build_source(recipe, None, recipe_directory, next(model.parameters()).device)
        self._cut = resolve_cut(self.source, self._settings.cut, self._settings.loss.t_max + 1)

    def compute_gradients(self, field: GaugeField, step: int) -> StepMetrics:
        """Each window is on a configuration of its own, with its own loss, and the gradients are averaged."""
        settings = self._settings
        total_loss = torch.zeros((), dtype=torch.float64)
        for index in range(settings.windows):
            if index:
                field = next(self.source)
            if index % get_process_count() == get_process_rank():
                total_loss += self._backpropagate_window(field, np.random.default_rng([settings.seed, step, index]))
        weights = list(self._model.parameters())
        [total_loss] = all_reduce_tensors([total_loss.to(weights[0].device)])
        if total_loss.isfinite():
            all_reduce_tensors([weight.grad for weight in weights if weight.grad is not None])
            nn.utils.clip_grad_norm_(weights, settings.clip)
        return StepMetrics(total_loss.item() / settings.windows)

    def _backpropagate_window(self, field: GaugeField, generator: np.random.Generator) -> float:
        """Add one window's gradient to the weights, and return its loss without the penalties."""
        settings = self._settings
        calibration = Calibration(spacing=self._draw_spacing(field, generator))
        model = self._specialize_model(calibration)
        wilson_beta = field.wilson_beta or self.source.wilson_beta
        t0 = get_default_t0(wilson_beta) if settings.loss.t0 is None else settings.loss.t0
        t_max = min(t0 + max(2, round(settings.loss.t_max * calibration.scale)), field.dims[-1] - 2 * self._cut - 1)
        if t_max <= t0:
            raise InputError(f"{field.dims[-1]} time slices are too few for a loss that starts at t0 = {t0}")
        extent = max(field.dims[:-1])
        axis = int(generator.choice([axis for axis, length in enumerate(field.dims[:-1]) if length == extent]))
        axis = 1 if settings.off_axis else axis  # The slabs of this axis have the normal x, as orbits need.
        sampler = PatchSampler(model, t_max, self._cut, wilson_beta if settings.multihit else None)
        patch = sampler.draw_patch(field, axis, settings.sites, generator)
        assert isinstance(model.operators, TrunkOperators)
        planes = select_planes(patch.region.slab, _COVARIANCE_SITE_COUNT)
        model = self._specialize_model(measure_calibration(model.operators, patch.region.blocks[0], planes))
        max_r = round(_MAX_SEPARATION_FM / calibration.spacing)
        separations: Sequence[Separation]
        if settings.off_axis:
            orbits = _draw_orbits(min(field.dims[:-1]) // 2, max_r, generator)
            separations = list(orbits)
            C = patch.compute_orbit_correlators(model, orbits, t_max).cpu()
        else:
            distances = [0] if model.spec.has_adjoint_source else _draw_separations(min(extent // 2, max_r), generator)
            separations = distances
            C = patch.compute_correlators(model, distances, t_max).cpu()
        if not C.isfinite().all():
            return math.nan
        mass_loss, penalty = self._sum_channel_losses(model, separations, C, t0)
        mass_loss = calibration.scale * mass_loss  # Masses are in physical units, so that all spacings count alike.
        ((mass_loss + penalty) / settings.windows).backward()
        return mass_loss.item()

    def _sum_channel_losses(
        self, model: Interpolator, separations: Sequence[Separation], C: Tensor, t0: int
    ) -> tuple[Tensor, Tensor]:
        """Return the two results of `compute_mass_loss`, averaged over `separations` and summed over their channels."""
        settings = self._settings.loss
        mass_loss = torch.zeros((), dtype=torch.float64)
        penalty = torch.zeros((), dtype=torch.float64)
        for channel, block in locate_blocks(model.spec.get_outputs(separations)).items():
            rows = [has_channel(r, channel) for r in separations]
            if any(rows):
                masses, penalties = compute_mass_loss(C[rows][..., block, block], t0, settings)
                weight = settings.get_channel_weight("Pi_u" if channel == SPLIT_CHANNEL else channel)
                mass_loss = mass_loss + weight * masses.sum() / len(rows)
                penalty = penalty + penalties.sum() / len(rows)
        return mass_loss, penalty

    def _draw_spacing(self, field: GaugeField, generator: np.random.Generator) -> float:
        lowest, highest = self._inputs.spacings
        spacing = self._stated_spacings.get((field.dims, field.wilson_beta))
        if spacing is None:
            spacing = measure_spacing(self._model.prepare_slices(field, get_calibration_times(field)), lowest) or lowest
        spacing = min(spacing, highest) * math.exp(_SPACING_JITTER * generator.normal())
        return min(max(spacing, MIN_SPACING_FM), MAX_SPACING_FM)

    def _specialize_model(self, calibration: Calibration) -> Interpolator:
        return self._model.select_channels("all").apply_calibration(calibration)
