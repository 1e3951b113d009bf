"""The outputs in the test vector of a Wilson-line interpolator."""

from collections.abc import Iterator

from torch import Tensor

from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.lines.correlators import MeasurementRegion
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.lines.static_source import TemporalLines
from wilsonzoo.schemas.geometry import to_separation
from wilsonzoo.schemas.universal import Calibration
from wilsonzoo.store.synthetic_fields import FieldFactory

_AXIS = 1
_SLICE_COUNT = 2
_DISPLACEMENTS = ((1, -1, 1), (1, 2, -2))


def compute_lines_outputs(model: Interpolator, factory: FieldFactory) -> Iterator[tuple[str, Tensor]]:
    """Yield the stored key and C_ij(0), C_ij(1) for each r, along y on a lattice one site longer than the lines."""
    if inputs := model.spec.universal:  # All channels, at the finest spacing unless the model is calibrated.
        calibration = inputs.calibration or Calibration(spacing=inputs.spacings[0])
        model = model.select_channels("all").apply_calibration(calibration)
    separations = (0,) if model.spec.has_adjoint_source else model.spec.separations or (1, 2, 3)
    dimension_count = model.spec.dimension_count or 4
    spatial_dims = (3, max(*separations, 2) + 1, 4)[: dimension_count - 1]
    field = factory.build_field((*spatial_dims, _SLICE_COUNT))
    slices = model.prepare_slices(field)
    blocks = model.smear_blocks(slices, [_AXIS])
    region = MeasurementRegion(
        blocks, TemporalLines(slices.compute_temporal_links()), _SLICE_COUNT, _AXIS, SpatialSlab(field.grid)
    )
    for r, C in zip(separations, model.measure_region(region, separations, 1), strict=True):
        yield f"correlator r={r}", C
    if model.spec.has_off_axis_head:
        orbits = {to_separation(displacement): [displacement] for displacement in _DISPLACEMENTS}
        yield from ((f"correlator r={r}", C) for r, C in model.measure_orbits(region, orbits, 1).items())
