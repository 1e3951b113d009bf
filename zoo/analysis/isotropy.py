"""Test the plaquettes that a run stores against the stated anisotropy and action."""

from collections.abc import Iterable

import numpy as np

from wilsonzoo.analysis.anisotropy import detect_anisotropy, estimate_anisotropy
from wilsonzoo.errors import InputError
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.schemas.run import EnsembleMetadata, LinesMeasurement, Origin

ANISOTROPIC_TIME_AXES = "`time_axes=all` needs an isotropic lattice, but a_s ≠ a_t: measure it without that option"


def find_anisotropy(origins: Iterable[Origin], metadata: EnsembleMetadata) -> float | None:
    """Return a rough a_s/a_t from the plaquettes of `origins`, or None if they are those of an isotropic lattice."""
    plaquettes = {origin.fingerprint: origin.bulk_plaquettes for origin in origins if origin.bulk_plaquettes}
    if not plaquettes:
        return None
    spatial, temporal = np.array(list(plaquettes.values())).T
    if not detect_anisotropy(spatial, temporal, metadata.dims, COLOUR_COUNTS[metadata.group]):
        return None
    return estimate_anisotropy(spatial, temporal)


def has_anisotropy(origins: Iterable[Origin], metadata: EnsembleMetadata, anisotropy: float | None) -> bool:
    """Return whether a_s ≠ a_t, by the stated `anisotropy` or by the plaquettes of `origins`."""
    return anisotropy not in (None, 1) or find_anisotropy(origins, metadata) is not None


def check_isotropic_action(origins: Iterable[Origin], metadata: EnsembleMetadata, anisotropy: float | None) -> None:
    """Reject a single Wilson coupling for an anisotropic lattice, and an `anisotropy` that the plaquettes rule out."""
    estimate = find_anisotropy(origins, metadata)
    if estimate and anisotropy and (anisotropy - 1) * (estimate - 1) <= 0:
        raise InputError(
            f"`anisotropy={anisotropy}` contradicts the plaquettes, which suggest a_s/a_t ≈ {estimate:.2g}"
        )
    has_all_time_axes = isinstance(metadata, LinesMeasurement) and metadata.time_axes == "all"
    if has_all_time_axes and (estimate or anisotropy not in (None, 1)):
        raise InputError(ANISOTROPIC_TIME_AXES)
    if metadata.wilson_beta is None:
        return
    if estimate:
        raise InputError(
            f"the spatial and temporal plaquettes differ, so the ensemble is anisotropic (a_s/a_t ≈ {estimate:.2g}) "
            f"and does not have the Wilson action at β = {metadata.wilson_beta}: measure it without `wilson_beta=`"
        )
    if anisotropy not in (None, 1):
        raise InputError(
            f"`anisotropy={anisotropy}` contradicts the isotropic Wilson action at β = {metadata.wilson_beta}"
        )
