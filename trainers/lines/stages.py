"""Training Wilson-line interpolators."""

import math
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from wilsonzoo.analysis.boundary import compute_loop_profiles, find_cut
from wilsonzoo.errors import InputError
from wilsonzoo.kernels.compiler.allocator import get_memory_budget_bytes
from wilsonzoo.kernels.layout import ceil_div, compute_channel_bytes
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.lines.network import Networks
from wilsonzoo.lines.separations import check_time_extent, resolve_distances
from wilsonzoo.runtime.distributed import get_process_count, get_process_rank
from wilsonzoo.schemas.channels import count_fields
from wilsonzoo.schemas.recipe import LinesRecipe
from wilsonzoo.schemas.run import get_default_t0
from wilsonzoo.store.loader import load
from wilsonzoo.trainers.data import ConfigurationSource, FileSource, build_source
from wilsonzoo.trainers.distributed import all_reduce_tensors
from wilsonzoo.trainers.lines.growth import omit_pending_layers
from wilsonzoo.trainers.lines.initialization import WHITENING_PATCH_COUNT, WHITENING_SITE_COUNT, initialize_weights
from wilsonzoo.trainers.lines.loss import average_level_losses, compute_total_loss
from wilsonzoo.trainers.lines.patches import PatchSampler, TrainingPatch
from wilsonzoo.trainers.metrics import StepMetrics
from wilsonzoo.trainers.parent_model import check_extends_parent
from wilsonzoo.trainers.stage import Stage

_PROFILE_FILE_COUNT = 16
_MIN_RECOMPUTE_BYTES = 4e9
"""The activation size in bytes below which gradient checkpointing is never enabled."""


def build_lines_stages(
    model: Interpolator, recipe: LinesRecipe, recipe_directory: Path, parent: Interpolator | None
) -> list[Stage]:
    """Return the stages of `recipe`: one, and two more for each layer by which the network grows.

    Each step updates the heads of all separations. `model` starts from the weights of `parent`, if there is one.
    """
    trainer = _LinesTrainer(model, recipe, recipe_directory, parent)
    settings = recipe.training
    growth = settings.growth
    initial_pending_count = growth.layers if growth else 0

    def initialize_model() -> None:
        fields = enumerate(islice(trainer.source, WHITENING_PATCH_COUNT))
        patches = (trainer.draw_patch(field, index, WHITENING_SITE_COUNT) for index, field in fields)
        initialize_weights(model, patches, settings.seed, parent, initial_pending_count)

    step = partial(trainer.compute_gradients, omit_pending_layers(model, initial_pending_count))
    stages = [Stage(settings, model, trainer.source, initialize_model, step)]
    for pending_count in reversed(range(initial_pending_count)):
        assert growth
        new_layers = nn.ModuleList(head.layers[-2 - pending_count] for head in trainer.networks.heads)
        step = partial(trainer.compute_gradients, omit_pending_layers(model, pending_count))
        stages.append(Stage(growth.alone, new_layers, trainer.source, lambda: None, step, inserts=True))
        stages.append(Stage(growth.together, model, trainer.source, lambda: None, step))
    return stages


class _LinesTrainer:
    """The data and settings that all stages of one recipe share."""

    def __init__(
        self, model: Interpolator, recipe: LinesRecipe, recipe_directory: Path, parent: Interpolator | None
    ) -> None:
        spec = recipe.model
        settings = recipe.training
        dims = spec.dims
        t_max = settings.loss.t_max
        assert dims and isinstance(model.operators, Networks)
        if parent:
            check_extends_parent(spec, parent)
        self.model = model
        self.networks = model.operators
        self.settings = settings
        self.separations = resolve_distances(spec, (max(dims[:-1]), dims[-1]), spec.separations)
        self.axes = [axis for axis, extent in enumerate(dims[:-1]) if extent >= 2 * max(self.separations)]
        check_time_extent(dims, t_max)
        if settings.windows < get_process_count():
            raise InputError(f"{get_process_count()} ranks need as many `training.windows`, got {settings.windows}")
        self.source = build_source(recipe, dims, recipe_directory, next(model.parameters()).device)
        wilson_beta = self.source.wilson_beta
        self.t0 = get_default_t0(wilson_beta) if settings.loss.t0 is None else settings.loss.t0
        if self.t0 >= t_max:
            raise InputError(f"the loss needs t_max above t0 = {self.t0}, got t_max = {t_max}")
        if settings.multihit and wilson_beta is None:
            raise InputError("multihit needs the Wilson action: set `data.wilson_beta`")
        cut = resolve_cut(self.source, settings.cut, t_max)
        self.sampler = PatchSampler(model, t_max, cut, wilson_beta if settings.multihit else None)
        self.records_levels = bool(settings.growth) and next(iter(spec.outputs.values())) > 1

    def draw_patch(self, field: GaugeField, patch_index: int, site_count: int) -> TrainingPatch:
        generator = np.random.default_rng([self.settings.seed, patch_index, site_count])
        return self.sampler.draw_patch(field, self.axes[patch_index % len(self.axes)], site_count, generator)

    def compute_gradients(self, active_model: Interpolator, field: GaugeField, step: int) -> StepMetrics:
        """Compute the gradients of one `step` of `active_model`, which shares the weights of `self.model`.

        The loss depends on the weights through C alone, so the ranks add their C, and then their gradients.
        """
        settings = self.settings
        patch_correlators = []
        for index in range(settings.windows):
            if index and index % len(self.axes) == 0:
                field = next(self.source)
            if index % get_process_count() == get_process_rank():
                patch = self.draw_patch(field, step * settings.windows + index, settings.sites)
                recompute = self._needs_recomputation(patch)
                patch_correlators.append(
                    patch.compute_correlators(active_model, self.separations, settings.loss.t_max, recompute=recompute)
                )
        local_sum = torch.stack(patch_correlators).sum(0) / settings.windows
        C = all_reduce_tensors([local_sum.detach().clone()])[0].cpu()
        if not C.isfinite().all():
            return StepMetrics(math.nan)
        loss, metrics = self._compute_loss(C.requires_grad_())
        local_sum.backward(torch.autograd.grad(loss, C)[0].to(local_sum.device))
        all_reduce_tensors([weight.grad for weight in self.model.parameters() if weight.grad is not None])
        for network in self.networks.children():
            if weights := [weight for weight in network.parameters() if weight.grad is not None]:
                nn.utils.clip_grad_norm_(weights, settings.clip)
        return metrics

    def _compute_loss(self, C: Tensor) -> tuple[Tensor, StepMetrics]:
        """Return the loss of `C` `[r, t, i, j]`, summed over separations and channels, and the metrics of the step."""
        spec = self.model.spec
        settings = self.settings.loss
        separation_weights = torch.ones(len(self.separations), dtype=torch.float64)
        if spec.trunk:  # The contamination grows about as r + 1, so the largest r would dominate a shared trunk.
            separation_weights /= 1 + torch.tensor(self.separations, dtype=torch.float64)
        channel_losses = []
        level_losses = []
        for channel, block in spec.blocks.items():
            loss, levels = compute_total_loss(C[..., block, block], self.t0, settings)
            channel_losses.append(separation_weights @ loss * settings.get_channel_weight(channel))
            level_losses.append(levels.detach())
        physical_loss = average_level_losses(level_losses[0], settings.state_decay).mean().item()
        lowest_levels = tuple(map(tuple, level_losses[0][:, :2].tolist())) if self.records_levels else ()
        return torch.stack(channel_losses).sum(), StepMetrics(physical_loss, lowest_levels)

    def _needs_recomputation(self, patch: TrainingPatch) -> bool:
        """Return whether the activations of all heads on all patches of this rank exceed the free memory."""
        spec = self.model.spec
        region = patch.region
        links = region.blocks[0].thin
        evaluation_count = len(self.separations) * ceil_div(self.settings.windows, get_process_count())
        channel_count = sum(count_fields(layer.width) for layer in (spec.inputs, *spec.layers))
        channel_count += 2 * len(self.model.channels)
        channel_bytes = compute_channel_bytes(region.slab.grid, links.shape[-1], links.dtype.to_real().itemsize)
        activation_bytes = evaluation_count * channel_count * len(region.blocks) * channel_bytes
        return (
            evaluation_count > 1
            and activation_bytes > _MIN_RECOMPUTE_BYTES
            and activation_bytes > get_memory_budget_bytes(links.device)
        )


def resolve_cut(source: ConfigurationSource, requested_cut: int | None, t_max: int) -> int:
    """Return the number of slices to omit at each time boundary, by default from the profile of smeared loops."""
    if not isinstance(source, FileSource) or source.periodic:
        if requested_cut is not None:
            raise InputError(f"the configurations are periodic in time, so they take no cut, got {requested_cut}")
        return 0
    if requested_cut is not None:
        return requested_cut
    ape = Interpolator(load("ape").config)  # It has no weights.
    fields = map(source.read_configuration, source.files[:_PROFILE_FILE_COUNT])
    loops = (torch.stack(list(ape.correlators(field, None, 1).values())).numpy() for field in fields)
    return find_cut(compute_loop_profiles(loops), t=t_max)
