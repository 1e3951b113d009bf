"""Configs of interpolators whose assessments have chosen ratios of contamination."""

from wilsonzoo.schemas.model import ModelConfig

APE_CONTAMINATION = 0.01
NETWORK_SPEC = {
    "group": "su3",
    "beta": 6.0,
    "dims": (16,) * 4,
    "separations": [1, 2],
    "inputs": {"kind": "smeared", "width": 2, "base": 1, "clovers": [1], "trunk": [{"kind": "linear", "width": 2}]},
    "states": 2,
}


def build_level(r, n, ratio):
    """Return a level whose contamination and final error are both `ratio` times those of `ape`."""
    energy = 0.5 + 0.1 * r + n
    operators = {
        name: {
            "first_mass": (energy + factor * APE_CONTAMINATION, 0.001),
            "excess": (factor * APE_CONTAMINATION, 0.001),
            "energy": (energy + 0.003, factor * 0.002),
            "overlap": (0.9, 0.01),
        }
        for name, factor in {"model": ratio, "ape": 1, "coulomb": 10}.items()
    }
    level = {"r": r, "channel": "Sigma_g+", "n": n, "energy": (energy, 0.001), "energy_from": "model", "gap": None}
    level |= {"ratio_to_ape": (ratio, 0.05), "difference_to_ape": ((ratio - 1) * APE_CONTAMINATION, 0.0001)}
    return level | {"operators": operators, "energy_difference_to_ape": None}


def build_assessed_config(name, ratios_by_beta, spec=NETWORK_SPEC):
    """Return a config with an assessment for each β, which has a ratio for each level n.

    β = None stands for another action at a = 0.1 fm.
    """
    timing = {"wilsonzoo_version": "0.2.0", "hardware": "a CPU", "threads": 1, "seconds": {"model": 8, "ape": 4}}
    common = {"kind": "lines", "dims": (16,) * 4, "configurations": 30, "blocks": 30, "temporal_links": "thin"}
    common |= {"t0": 0, "t_max": 8, "r0": (5.0, 0.1), "r1": None, "sqrt_sigma": None, "timings": [timing]}
    assessments = [
        common | {"wilson_beta": beta, "levels": [build_level(r, *item) for r in (1, 2) for item in enumerate(ratios)]}
        for beta, ratios in ratios_by_beta.items()
    ]
    return ModelConfig(name=name, spec={"kind": "lines", **spec}, quality=assessments)
