"""The coverage of the quoted errors must stay at its measured value, so errors may neither shrink nor grow."""

import numpy as np
import pytest
from studies.coverage import SCENARIOS, Coverage, compute_coverage, sample_pulls

TRIAL_COUNT = 100

# One entry per level, measured with the seeds of this test. Exact errors would give 0.683, 0.954 and a mean pull of 0.
# The prior allows for close states that most scenarios lack, which makes their errors conservative.
EXPECTED = {
    "good operator, 20": [Coverage(1.000, 0.820, 1.000, 1.000, -0.42)],
    "good operator, 400": [Coverage(1.000, 0.740, 0.940, 1.000, -0.15)],
    "straight line, 25": [Coverage(1.000, 0.720, 0.990, 1.000, -0.55)],
    "straight line, 400": [Coverage(1.000, 0.830, 0.990, 1.000, -0.15)],
    "smearing levels, 20": [Coverage(1.000, 0.760, 0.970, 1.000, -0.41)],
    "smearing levels, t0 = 1, 200": [Coverage(1.000, 0.850, 0.990, 1.000, -0.15)],
    "network, 25": [
        Coverage(1.000, 0.660, 0.990, 1.000, -0.54),
        Coverage(0.980, 0.571, 0.990, 1.000, -0.94),
        Coverage(1.000, 0.660, 1.000, 1.000, -0.88),
        Coverage(0.930, 0.570, 1.000, 1.000, -0.89),
    ],
    "network, 200": [
        Coverage(1.000, 0.670, 0.960, 1.000, -0.41),
        Coverage(1.000, 0.710, 1.000, 1.000, -0.76),
        Coverage(1.000, 0.780, 1.000, 1.000, -0.44),
        Coverage(0.990, 0.667, 0.990, 1.000, -0.64),
    ],
    "chain with correlation 0.4, 25": [Coverage(1.000, 0.650, 0.960, 1.000, -0.63)],
    "chain with correlation 0.8, 300": [Coverage(1.000, 0.770, 0.990, 1.000, -0.30)],
    "chain with correlation 0.9, 1000": [Coverage(1.000, 0.680, 0.960, 1.000, -0.30)],
    "chain with correlation 0.9, 200": [Coverage(1.000, 0.770, 0.990, 1.000, -0.48)],
    "fine lattice, 25": [Coverage(1.000, 0.710, 1.000, 1.000, -0.53)],
    "fine lattice, 400": [Coverage(1.000, 0.770, 0.990, 1.000, -0.32)],
    "hybrid, 30": [Coverage(1.000, 0.780, 1.000, 1.000, -0.28)],
    "hybrid, 400": [Coverage(1.000, 0.790, 0.990, 1.000, -0.45)],
    "hybrid on a fine lattice, 30": [Coverage(0.980, 0.806, 1.000, 1.000, -0.55)],
    "hybrid on a fine lattice, 400": [Coverage(0.990, 0.717, 0.980, 1.000, -0.64)],
    "string, 100": [Coverage(0.990, 0.667, 0.990, 1.000, -0.69)],
    "string hybrid, 100": [Coverage(1.000, 0.820, 1.000, 1.000, -0.42)],
    "string hybrid, t0 = 1, 100": [Coverage(1.000, 0.840, 0.990, 1.000, -0.44)],
    "string at 0.04 fm, 100": [Coverage(1.000, 0.710, 1.000, 1.000, -0.78)],
    "string hybrid at 0.04 fm, 30": [Coverage(1.000, 0.890, 1.000, 1.000, -0.48)],
    "string hybrid at 0.04 fm, 400": [Coverage(1.000, 0.870, 1.000, 1.000, -0.42)],
    "improved action, t0 = 1, 200": [Coverage(1.000, 0.780, 1.000, 1.000, -0.41)],
    "poor operator, 100": [Coverage(0.640, 0.812, 0.969, 0.984, 0.37)],
    "close state at 0.04 fm, 25": [Coverage(0.830, 0.723, 0.976, 1.000, 0.25)],
    "close state at 0.04 fm, 400": [Coverage(0.870, 0.747, 0.966, 1.000, -0.05)],
    "close state above level 1, 25": [
        Coverage(1.000, 0.740, 0.990, 1.000, -0.30),
        Coverage(0.860, 0.721, 0.919, 0.977, 0.45),
    ],
    "close state above level 1, 400": [
        Coverage(1.000, 0.750, 0.950, 0.980, -0.18),
        Coverage(0.850, 0.729, 0.988, 0.988, -0.02),
    ],
    "close state below the string gap, 25": [Coverage(0.930, 0.516, 0.763, 0.849, 1.47)],
    "close state below the string gap, 400": [Coverage(0.740, 0.784, 0.892, 0.986, 0.23)],
    "close state, unknown spacing, 25": [Coverage(0.880, 0.625, 0.932, 1.000, 0.49)],
    "close state, unknown spacing, 400": [Coverage(0.710, 0.775, 0.986, 1.000, 0.11)],
    "good operator, unknown spacing, 100": [Coverage(1.000, 0.720, 0.990, 1.000, -0.52)],
    "chain with correlation 0.67, 25": [Coverage(0.950, 0.758, 0.968, 0.989, -0.48)],
    "multihit, 100": [Coverage(1.000, 0.690, 0.950, 1.000, -0.12)],
    "multihit at 0.045 fm, 10": [Coverage(1.000, 0.610, 0.930, 0.990, -0.36)],
    "multihit hybrid, 100": [Coverage(1.000, 0.800, 0.950, 0.980, 0.26)],
    "multihit hybrid at 0.06 fm, 100": [Coverage(1.000, 0.720, 0.950, 0.990, 0.20)],
    "close state and high states at 0.04 fm, 100": [Coverage(0.930, 0.624, 0.903, 0.968, 0.50)],
    "close state and high states in Delta_g, 100": [Coverage(0.950, 0.663, 0.884, 0.968, 0.76)],
}


def compute_binomial_error(fraction, sample_count):
    """Return the standard error of `fraction`, but at least the weight of one sample."""
    return max(np.sqrt(fraction * (1 - fraction) / sample_count), 1 / sample_count)


@pytest.mark.parametrize("name", SCENARIOS)
def test_coverage_matches_measured_values(name):
    """The data are seeded, so only a change of the analysis moves a value. The tolerance is one standard error."""
    pulls_by_level = sample_pulls(SCENARIOS[name], seed=[2028, *name.encode()], trial_count=TRIAL_COUNT)
    for pulls, expected in zip(pulls_by_level, EXPECTED[name], strict=True):
        actual = compute_coverage(pulls)
        energy_count = expected.energy_fraction * TRIAL_COUNT
        tolerance = compute_binomial_error(expected.energy_fraction, TRIAL_COUNT)
        assert actual.energy_fraction == pytest.approx(expected.energy_fraction, abs=tolerance)
        for field in ("within_1_sigma", "within_2_sigma", "within_3_sigma"):
            fraction = getattr(expected, field)
            tolerance = compute_binomial_error(fraction, energy_count)
            assert getattr(actual, field) == pytest.approx(fraction, abs=tolerance), field
        assert actual.mean_pull == pytest.approx(expected.mean_pull, abs=1 / np.sqrt(energy_count))
