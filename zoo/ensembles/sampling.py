"""Choose a few distinct, valid files of an ensemble, for `train`, `recommend` and `assess`."""

import math
import warnings
from collections.abc import Iterable
from pathlib import Path

from wilsonzoo.ensembles.configuration import Configuration, EnsembleOptions
from wilsonzoo.ensembles.discovery import list_gauge_files
from wilsonzoo.ensembles.known import KnownConfigurations
from wilsonzoo.ensembles.loader import FileLoader, LoaderContext, Rejected
from wilsonzoo.errors import InputError, SkippedConfigurationsWarning
from wilsonzoo.files import PathName


def open_ensemble(files: PathName | Iterable[PathName], options: EnsembleOptions) -> FileLoader:
    """Return a loader whose `metadata` are known. Raises `InputError` if no file is valid, or for a mixture."""
    loader = FileLoader(list_gauge_files(files), options, LoaderContext(KnownConfigurations()))
    if loader.metadata is None:
        messages = [outcome.message for outcome in loader.load_outcomes() if isinstance(outcome, Rejected)]
        raise InputError("\n".join(messages) or "there is no configuration to measure")
    return loader


def select_files(loader: FileLoader, count: int, *, spread: bool = False) -> list[Path]:
    """Return up to `count` files with distinct configurations, and warn of each invalid one that is met.

    They are the first ones, or with `spread` evenly spaced back from the last.
    """
    positions = list(range(len(loader.paths)))
    if spread:
        stride = max(1, len(positions) // count)
        positions.sort(key=lambda position: ((len(loader.paths) - 1 - position) % stride, -position))
    selected: list[Path] = []
    remaining = positions
    while remaining and len(selected) < count:
        batch = remaining[: count - len(selected)]
        remaining = remaining[len(batch) :]
        for outcome in loader.load_outcomes(positions=batch):
            if isinstance(outcome, Configuration):
                selected.append(loader.paths[outcome.position])
            elif isinstance(outcome, Rejected):
                warnings.warn(f"left out {outcome.message}", SkippedConfigurationsWarning, 3)
    return selected


def resolve_sample_size(count: int | None, dims: tuple[int, ...], site_count: int) -> int:
    """Return `count`, or by default the number of configurations that have `site_count` sites, and at least 4."""
    if count is not None and count < 1:
        raise InputError(f"count must be at least 1, not {count}")
    return count or max(4, math.ceil(site_count / math.prod(dims)))
