"""Small SU(2) models in three dimensions, for the tests of `verify` and `assess`."""

from helpers import build_test_interpolator, build_test_shift_fields, randomize_weights


def build_small_interpolator(weights="real", seed=0):
    model = build_test_interpolator(
        group="su2",
        beta=3.75,
        dims=(6, 6, 6),
        separations=[1, 2],
        weights=weights,
        inputs={"kind": "smeared", "width": 2, "base": 1, "clovers": [0], "trunk": [{"kind": "linear", "width": 2}]},
        layers=[{"kind": "convolution", "width": 2}],
    )
    return randomize_weights(model, seed)


def build_windowed_shifts(shift_size, loops):
    return build_test_shift_fields(
        shift_size,
        dims=(6, 6, 6),
        loops=loops,
        window={"plane": 1, "normal": 1},
        tree={"growth": "two-sided", "root": (0.5, 0.5)},
    )
