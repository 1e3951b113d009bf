"""Refuse an ensemble that mixes couplings, or thin and smeared links, as its plaquettes show. No torch."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wilsonzoo.ensembles.index import EnsembleIndex, IndexEntry
from wilsonzoo.errors import InputError
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.schemas.run import EnsembleMetadata, Origin

_SIGNIFICANCE = 5.0
"""The difference between two streams' plaquettes, in standard errors, from which they are refused."""
_MIN_SEPARATION = 2.0
"""The same in standard deviations of one configuration."""
_AUTOCORRELATED_SEPARATION = 8.0
_MAX_AUTOCORRELATED_DIFFERENCE = 0.01
"""Streams that are too short to show their autocorrelation can differ by the first number of estimated standard
deviations. That much is accepted up to the second, a difference of plaquettes, which is about 0.1 in β."""
_THERMALISATION_RANGE = 5.0
"""Streams that approach each other may still be this many times as far apart as they have approached."""
_MIN_CLUSTER_SIZE = 3
_MIN_CLUSTER_GAP = 5.0
"""The empty interval between two clusters of plaquettes, in standard deviations of the wider one."""
_OUTLIER_DISTANCE = 8.0


class PlaquetteGroup(NamedTuple):
    """Configurations that belong together, and the text that names them in a message."""

    description: str
    plaquettes: Sequence[float]


def create_mixture_error(groups: Iterable[PlaquetteGroup]) -> InputError:
    listed = "; ".join(f"{group.description} with plaquette {np.median(group.plaquettes):.5f}" for group in groups)
    return InputError(
        f"the configurations are not of one ensemble: {listed}. Different couplings, or thin and smeared links, "
        "need separate runs; `exclude=PATTERN` drops a group from the analysis of a run"
    )


def check_homogeneous(index: EnsembleIndex, metadata: EnsembleMetadata) -> None:
    """Compare the streams with each other, and look for two clusters among all configurations that have been read."""
    check_streams_agree(index, metadata)
    origins = list({entry.identity: entry.origin for entry in index.entries if entry.origin}.values())
    _check_single_cluster(origins, metadata)


def check_streams_agree(index: EnsembleIndex, metadata: EnsembleMetadata) -> None:
    """A stream's first half counts only if it agrees with the second, since an unthermalised start is no mixture."""
    groups = []
    drifts = []
    for stream, entries in index.split_entries():
        early = _get_distinct_plaquettes(entries[: len(entries) // 2])
        if late := _get_distinct_plaquettes(entries[len(entries) // 2 :]):
            late_mean = float(np.mean(late))
            limit = _SIGNIFICANCE * _estimate_scatter(late_mean, metadata)
            is_stationary = all(abs(plaquette - late_mean) < limit for plaquette in early)
            groups.append(PlaquetteGroup(stream.label, early + late if is_stationary else late))
            drifts.append(float(np.median(late) - np.median(early or late)))
    if len(groups) < 2:
        return
    degrees_of_freedom = sum(len(group.plaquettes) - 1 for group in groups)
    squares = sum(len(group.plaquettes) * np.var(group.plaquettes) for group in groups)
    measured_scatter = math.sqrt(squares / max(1, degrees_of_freedom))
    means = [float(np.mean(group.plaquettes)) for group in groups]
    counts = [_count_independent(group.plaquettes) for group in groups]
    # A few configurations can scatter little by chance, and near a crossover the estimate is too low by half.
    scatter = max(measured_scatter, _estimate_scatter(min(means), metadata) * (1 + 2 / (2 + degrees_of_freedom)))
    least_limit = min(
        _AUTOCORRELATED_SEPARATION * _estimate_scatter(min(means), metadata), _MAX_AUTOCORRELATED_DIFFERENCE
    )
    least_limit = max(least_limit, _MIN_SEPARATION * scatter)
    for first, second in combinations(range(len(groups)), 2):
        limit = max(least_limit, _SIGNIFICANCE * scatter * math.sqrt(1 / counts[first] + 1 / counts[second]))
        difference = means[first] - means[second]
        approach = math.copysign(1, difference) * (drifts[second] - drifts[first])
        if abs(difference) > limit + (_THERMALISATION_RANGE * approach if approach > 2 * scatter else 0):
            raise create_mixture_error(groups)


def describe_outliers(origins: Sequence[Origin]) -> list[str]:
    """Return a note on the configurations whose plaquette is over 8 standard deviations from the median, if any."""
    distinct_plaquettes = list({origin.plaquette for origin in origins})
    if len(distinct_plaquettes) < 10:
        return []
    median = np.median(distinct_plaquettes)
    limit = _OUTLIER_DISTANCE * _compute_robust_scatter(distinct_plaquettes)
    outliers = [origin for origin in origins if abs(origin.plaquette - median) > limit]
    if not outliers:
        return []
    return [
        f"The plaquette of {len(outliers)} of the configurations is far from the median {median:.5f}, first "
        f"{outliers[0].plaquette:.5f} in {outliers[0].name}. `--skip` drops an unthermalised start, and `--exclude` "
        "a configuration of another ensemble."
    ]


def _check_single_cluster(origins: Sequence[Origin], metadata: EnsembleMetadata) -> None:
    """An unthermalised start forms no cluster, since it spreads wider than its distance from equilibrium."""
    ordered = sorted(origins, key=lambda origin: origin.plaquette)
    plaquettes = np.array([origin.plaquette for origin in ordered])
    for split in range(_MIN_CLUSTER_SIZE, len(ordered) - _MIN_CLUSTER_SIZE + 1):
        largest_scatter = (plaquettes[split] - plaquettes[split - 1]) / _MIN_CLUSTER_GAP
        if largest_scatter <= _estimate_scatter(plaquettes[split - 1], metadata):
            continue
        clusters = [slice(split), slice(split, None)]
        if all(_compute_robust_scatter(plaquettes[cluster]) < largest_scatter for cluster in clusters):
            raise create_mixture_error(_create_group(ordered[cluster]) for cluster in clusters)


def _create_group(origins: Sequence[Origin]) -> PlaquetteGroup:
    description = f"{min(origin.name for origin in origins)} and {len(origins) - 1} more"
    return PlaquetteGroup(description, [origin.plaquette for origin in origins])


def _estimate_scatter(plaquette: float, metadata: EnsembleMetadata) -> float:
    """Return the standard deviation of one configuration's mean plaquette at weak coupling, a lower estimate.

    The action is then a sum of (Nc² − 1)(D − 1) squared normal variables per site.
    """
    mode_count = (COLOUR_COUNTS[metadata.group] ** 2 - 1) * (len(metadata.dims) - 1) * math.prod(metadata.dims)
    return max(1 - plaquette, 1e-6) * math.sqrt(2 / mode_count)


def _count_independent(plaquettes: Sequence[float]) -> float:
    """Return the number of independent values that the correlation between neighbours implies, at least 1."""
    deviations = np.array(plaquettes) - np.mean(plaquettes)
    correlation = max(0.0, float(deviations[1:] @ deviations[:-1] / (deviations @ deviations or 1)))
    return max(1.0, len(plaquettes) * (1 - correlation) / (1 + correlation))


def _get_distinct_plaquettes(entries: Iterable[IndexEntry]) -> list[float]:
    return list({entry.identity: entry.origin.plaquette for entry in entries if entry.origin}.values())


def _compute_robust_scatter(plaquettes: ArrayLike) -> float:
    """Return the standard deviation that the median absolute deviation implies for a normal distribution."""
    values = np.asarray(plaquettes)
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))
