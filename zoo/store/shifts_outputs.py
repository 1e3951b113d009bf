"""The outputs in the test vector of a shift-field model."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import torch
from torch import Tensor

from wilsonzoo.kernels.observables.placements import Placements
from wilsonzoo.shifts.model import ShiftFields, format_sizes
from wilsonzoo.shifts.region import get_deformation_region
from wilsonzoo.store.synthetic_fields import FieldFactory


def compute_shifts_outputs(model: ShiftFields, factory: FieldFactory) -> Iterator[tuple[str, Tensor]]:
    """Yield the stored keys and both factors of Q at four origins, on the minimal lattice of each shift field.

    For a field above `factory.max_site_count`, yield sums of its squared shifts instead.
    """
    origins = np.array([[0, 0, 0, 0], [1, 2, 3, 1], [3, 0, 2, 3], [2, 3, 1, 2]])[:, : len(model.spec.dims)]
    for target in model.list_targets():
        dims = model.spec.compute_min_extents(target)
        region = get_deformation_region(model.spec, target)
        name = f"{format_sizes(target.size)} on {format_sizes(dims)}"
        if region.box.sites > factory.max_site_count:
            yield f"shifts {name}", model.shifts(target).square().sum((2, 3))
            continue
        field = factory.build_field(dims, origins + region.box.offsets[region.tree.start[0]])
        placements = Placements(dims, (tuple(range(len(dims))),), torch.from_numpy(origins % dims))
        # NumPy guarantees the same numbers in every release for this generator only.
        generator = cast(np.random.Generator, np.random.RandomState(0))
        samples = model.build_contour(target).sample_observable(
            model.prepare_links(field), placements, model.spec.beta, generator
        )
        yield f"log weight {name}", samples.log_weight.squeeze(-1)
        yield f"loop {name}", samples.deformed_loop.squeeze(-1)
