"""The provenance record of a finished training."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import accumulate

import numpy as np
import torch

from wilsonzoo.kernels.compiler.cpu import get_kernel_thread_count
from wilsonzoo.kernels.layout import ceil_div
from wilsonzoo.runtime.distributed import get_process_count
from wilsonzoo.schemas.model import ModelConfig, Parent, Provenance
from wilsonzoo.store.limits import WEIGHTS
from wilsonzoo.store.loader import Model
from wilsonzoo.trainers.checkpoint import TrainingState
from wilsonzoo.trainers.stage import Stage

_MAX_SIGNATURE_COUNT = 10_000
"""More would exceed the size limit of a config. Further training files are identified by their fingerprints alone."""
_MAX_HISTORY_LENGTH = 20
_MAX_LEVEL_HISTORY_LENGTH = 150
_MIN_LEVEL_HISTORY_STRIDE = 20


def build_provenance(
    state: TrainingState, stages: Sequence[Stage], device: torch.device, parent: Model | None
) -> Provenance:
    """Return the provenance of the training in `state`, with what it inherits from that of `parent`."""
    inherited = parent.config.provenance if parent else None
    losses = np.array([[metrics.loss] for metrics in state.history])
    mean_losses = _average_in_bins(losses, ceil_div(len(losses), _MAX_HISTORY_LENGTH))
    level_history = dict(inherited.level_history) if inherited else {}
    level_history |= _compute_level_history(state)
    first_steps = accumulate((stage.schedule.steps for stage in stages), initial=0)
    insertions = tuple(step for step, stage in zip(first_steps, stages, strict=False) if stage.inserts)
    signatures = list(inherited.trained_on_signatures) if inherited else []
    signatures += [signature for stage in stages for signature in stage.source.signatures]
    return Provenance(
        wilsonzoo_version=version("wilsonzoo"),
        training=state.recipe.training,
        chain=state.recipe.data.chain,
        ensembles=state.recipe.data.ensembles,
        trained_on=tuple(dict.fromkeys((inherited.trained_on if inherited else ()) + state.trained_on)),
        trained_on_signatures=tuple(dict.fromkeys(signatures))[-_MAX_SIGNATURE_COUNT:],
        parent=_describe_parent(parent.config) if parent else None,
        seconds=round(state.seconds, 1),
        threads=get_kernel_thread_count() * get_process_count(),
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        history=tuple((step, loss) for step, [loss] in mean_losses),
        level_history=level_history,
        insertions=inherited.insertions if inherited else insertions,
    )


def _describe_parent(config: ModelConfig) -> Parent:
    seconds = 0.0
    if provenance := config.provenance:
        seconds = provenance.seconds + (provenance.parent.seconds if provenance.parent else 0)
    return Parent(name=config.name, sha256=config.sha256[WEIGHTS], seconds=round(seconds, 1))


def _compute_level_history(state: TrainingState) -> dict[int, tuple[tuple[int, float, float], ...]]:
    """Return `Provenance.level_history` for the steps in `state`, which is empty unless they have level losses."""
    level_losses = np.array([metrics.level_losses for metrics in state.history])
    if not level_losses.size:
        return {}
    stride = max(_MIN_LEVEL_HISTORY_STRIDE, ceil_div(len(level_losses), _MAX_LEVEL_HISTORY_LENGTH))
    return {
        r: tuple(
            (step, ground, excited) for step, (ground, excited) in _average_in_bins(level_losses[:, index], stride)
        )
        for index, r in enumerate(state.recipe.separations)
    }


def _average_in_bins(losses: np.ndarray, bin_size: int) -> Iterator[tuple[int, list[float]]]:
    """Yield the end index and the column means of each bin of `bin_size` rows of `losses` `[step, column]`."""
    for start in range(0, len(losses), bin_size):
        rows = losses[start : start + bin_size]
        yield start + len(rows), rows.mean(0).round(6).tolist()
