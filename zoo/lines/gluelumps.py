"""The classical operators of a gluelump: closed loops of smeared links, projected onto the irreps of O_h × C.

They are traceless, since a trace would create the vacuum and glueballs, without the adjoint source.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from wilsonzoo.execution.plan import Footprint
from wilsonzoo.execution.slabs import SpatialSlab
from wilsonzoo.kernels.gauge.paths import PathSteps
from wilsonzoo.kernels.layers.mixing import combine_channels
from wilsonzoo.lattice.geometry import Geometry
from wilsonzoo.lattice.paths import build_path, to_path_sum
from wilsonzoo.lattice.smearing import Link
from wilsonzoo.lines.classical import scale_levels
from wilsonzoo.lines.operators import OperatorFunction, Operators
from wilsonzoo.lines.slices import SmearedBlock
from wilsonzoo.lines.symmetry import transform_path
from wilsonzoo.schemas.channels import count_fields, list_field_labels
from wilsonzoo.schemas.classical import GluelumpLoops
from wilsonzoo.symmetry.point_groups import build_cubic_group, build_cubic_matrices

_SQUARE = ((0, 1), (1, 1), (0, -1), (1, -1))
"""Its images hold nine irreps, among them the three lightest."""
_TWISTED_LOOP = ((0, 1), (0, 1), (1, 1), (2, 1), (0, -1), (1, -1), (0, -1), (2, -1))
"""It has no symmetry, so its images hold every irrep."""


class SmearedLoops(Operators):
    """One operator in each channel for each pair of a smearing level and a loop size."""

    def __init__(self, spec: GluelumpLoops) -> None:
        super().__init__()
        self.staple_weight = spec.staple_weight
        self._loops = scale_levels(spec, spec.loops)
        self._width = spec.width
        path_count = len(_project_loops(tuple(size for _, size in self._loops), spec.channels)[0])
        self.footprint = Footprint(
            reach=2 * max(size for _, size in self._loops),
            shared_channels=3 * len(self._loops),
            hidden_channels=path_count,
            output_channels=count_fields(spec.width),
        )

    def list_links(self, axis: int, dimensions: int) -> list[Link]:
        return [(steps, mu) for steps, _ in self._loops for mu in range(dimensions)]

    def prepare_operators(self, axis: int, block: SmearedBlock, slab: SpatialSlab) -> OperatorFunction:
        def compute_operators(_geometry: Geometry) -> Tensor:
            wider = slab.add_margin(self.footprint.reach)
            paths, weights = _project_loops(tuple(size for _, size in self._loops), tuple(self._width))
            links = block.select_links(self.list_links(0, 3), wider)
            loops = slab.sum_paths(links, wider, tuple(map(to_path_sum, paths)), "traceless")
            return combine_channels(loops, weights.to(loops))

        return compute_operators


@lru_cache(maxsize=16)
def _project_loops(sizes: tuple[int, ...], channels: tuple[str, ...]) -> tuple[list[PathSteps], Tensor]:
    """Return the loops, and their weights `[field, loop]`. Loops of the k-th size are on the k-th level's links."""
    group = build_cubic_group()
    rows = []
    for channel, level, component in list_field_labels(dict.fromkeys(channels, len(sizes))):
        assert channel
        matrices = build_cubic_matrices(group, channel)
        for shape in (_SQUARE, _TWISTED_LOOP):
            loop = build_path(*(step for step in shape for _ in range(sizes[level])), offset=3 * level)
            images = [transform_path(group, loop, element) for element in range(group.order)]
            # The vectors that the loop's own symmetries leave invariant give the projections that do not vanish.
            invariant = matrices[[image == loop for image in images]].mean(0)
            if np.trace(invariant) > 0.5:
                break
        coefficients = matrices[:, component] @ invariant[:, invariant.diagonal().argmax()]
        rows.append(dict(zip(images, coefficients.tolist(), strict=True)))
    paths = sorted({path for row in rows for path in row})
    return paths, torch.tensor([[row.get(path, 0.0) for path in paths] for row in rows], dtype=torch.float64)
