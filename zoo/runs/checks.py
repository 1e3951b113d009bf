"""Checks on a whole run, which both `apply` and `analyze` make. No torch."""

import numpy as np

from wilsonzoo.analysis.chain import Array
from wilsonzoo.analysis.isotropy import has_anisotropy
from wilsonzoo.ensembles.homogeneity import check_homogeneous
from wilsonzoo.runs.run import Run


def check_run(run: Run) -> None:
    """Reject a run that mixes ensembles, or whose multihit links were integrated with a wrong action."""
    check_homogeneous(run.get_index(), run.config.measurement)
    statistic = run.create_layout().create_run_statistic()
    if statistic and (moments := sum_action_moments(run)) is not None:
        statistic.check_moments(moments)


def list_action_moments(run: Run) -> list[Array]:
    """Return the stored `action` array of each distinct selected configuration that has one."""
    records = {record.origin.fingerprint: record for record in run.in_order()}.values()
    return [record.arrays["action"] for record in records if "action" in record.arrays]


def sum_action_moments(run: Run) -> Array | None:
    """Return the sum of `list_action_moments`, or None if it is empty."""
    moments = list_action_moments(run)
    return np.sum(moments, axis=0) if moments else None


def is_anisotropic(run: Run) -> bool:
    """Return whether a_s ≠ a_t, as the user has stated or the plaquettes show."""
    return has_anisotropy((record.origin for record in run.in_order()), run.config.measurement, run.anisotropy)
