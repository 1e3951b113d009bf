"""Runs made from arrays, with no gauge field."""

import hashlib

import numpy as np

from wilsonzoo.runs.records import Record
from wilsonzoo.runs.run import Run
from wilsonzoo.schemas.run import Origin, RunConfig


def build_empty_run(
    operators, separations, t_max, path=None, times=32, states=1, description="", spec=None, **measurement_fields
):
    spec = spec or build_network_spec(operators, states)
    measurement = {"kind": "lines", "group": "SU(3)", "dims": (16, 16, 16, times), "wilson_beta": 6.0}
    measurement |= {"separations": list(range(1, separations + 1)), "t_max": t_max, **measurement_fields}
    model = {"name": "synthetic", "description": description, "spec": spec}
    return Run(RunConfig(model=model, measurement=measurement), path)


def build_network_spec(outputs, states):
    """Return the spec of a model with these operators and levels in each channel."""
    spec = {"kind": "lines", "group": "su3", "beta": 6.0, "dims": (16, 16, 16, 32), "separations": range(1, 11)}
    inputs = {"kind": "smeared", "width": outputs, "base": 1, "clovers": [0]}
    return spec | {"inputs": inputs | {"trunk": [{"kind": "linear", "width": outputs}]}, "states": states}


def build_block_diagonal(*blocks):
    """Return the block-diagonal matrices of `blocks`, each of shape `[..., i, j]`."""
    stops = np.cumsum([block.shape[-1] for block in blocks])
    matrices = np.zeros((*blocks[0].shape[:-2], stops[-1], stops[-1]))
    for block, stop in zip(blocks, stops, strict=True):
        matrices[..., stop - block.shape[-1] : stop, stop - block.shape[-1] : stop] = block
    return matrices


def add_correlators(run, name, C, format=None):
    origin = Origin(name=name, fingerprint=hashlib.md5(name.encode()).hexdigest(), plaquette=0.59, format=format)
    run.add(Record(origin, {"correlators": np.asarray(C)[..., None]}))


def build_run(C, path=None, names=None, format=None, **measurement_fields):
    """Return a run of the real `C`: `[configuration, r, t, i, j]`, with `source` before t for open boundaries."""
    boundary_fields = {"boundary": "open", "times": C.shape[2]} if C.ndim == 6 else {}
    run = build_empty_run(C.shape[-1], C.shape[1], C.shape[-3] - 1, path, **boundary_fields | measurement_fields)
    for name, matrices in zip(names or [f"/data/cfg.{10 * k + 10}" for k in range(len(C))], C, strict=True):
        add_correlators(run, name, matrices, format)
    return run
