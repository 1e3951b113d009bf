import numpy as np
import pytest
from analysis.runs import build_run

from wilsonzoo import InputError, analyze


def build_correlators(contact):
    """Return one state of energy 0.6. An improved action adds a negative `contact` term at t = 0."""
    C = np.exp(-0.6 * np.arange(7)) + 2e-4 * np.random.default_rng(0).standard_normal((40, 7))
    C[:, 0] += contact
    return C[:, None, :, None, None]


def test_analyze_rejects_rising_mass_with_wilson_action():
    with pytest.raises(InputError, match="Wilson action rules out"):
        analyze(build_run(build_correlators(-0.04)))
    accepted = (
        analyze(build_run(build_correlators(-0.04)), t0=1),
        analyze(build_run(build_correlators(-0.04), wilson_beta=None)),
    )
    for result in (*accepted, analyze(build_run(build_correlators(0))), analyze(build_run(build_correlators(0.04)))):
        assert result.level(1).energy.value == pytest.approx(0.6, abs=0.002)
