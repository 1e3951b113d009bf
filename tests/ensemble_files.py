"""Lay out gauge files as users keep them, and compare the analyses of runs."""

import gzip
from pathlib import Path

import numpy as np
from helpers import draw_group_elements, write_field
from reference.lattice import compute_gauge_transform

import wilsonzoo


def copy_files(sources, pattern, numbers=None):
    """Copy `sources` to `pattern` with `{}` replaced by `numbers`, by default 1, 2, …. A `.gz` name is compressed."""
    paths = [Path(str(pattern).format(number)) for number in numbers or range(1, len(sources) + 1)]
    for source, path in zip(sources, paths, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        content = source.read_bytes()
        path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return paths


def write_gauge_copy(source, path):
    """Write a gauge transformation of `source` in single precision, with a header that states no action."""
    field = wilsonzoo.read_gauge(source)
    transformed = compute_gauge_transform(
        wilsonzoo.GaugeField(field.links.cdouble()), draw_group_elements(field.dims[::-1], 3, 1)
    )
    write_field(path, wilsonzoo.GaugeField(transformed.links.cfloat()))
    return path


def measure(ensemble, output_directory=None, **options):
    return wilsonzoo.apply("straight", ensemble, output_directory, **{"r": [1], "t_max": 2} | options)


def assert_same_analysis(actual_run, expected_run):
    actual = wilsonzoo.analyze(actual_run)
    expected = wilsonzoo.analyze(expected_run)
    assert (actual.chain.lengths, actual.t0) == (expected.chain.lengths, expected.t0)
    np.testing.assert_allclose(actual.chain.relative_weights, expected.chain.relative_weights)
    for sector, correlators in expected.correlators.items():
        np.testing.assert_allclose(actual.correlators[sector], correlators, atol=1e-6)
    np.testing.assert_allclose(actual.level(1).effective_mass[-1], expected.level(1).effective_mass[-1], atol=1e-5)


def read_tree(directory):
    """Return the content of every file below `directory`, by path."""
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}
