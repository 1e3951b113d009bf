"""A model that holds shift fields for several loops."""

from collections.abc import Callable
from itertools import permutations, product

import numpy as np
import torch
from torch import Tensor, nn

from wilsonzoo.errors import InputError
from wilsonzoo.kernels.observables.placements import Plane
from wilsonzoo.kernels.operator import disable_tf32
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lattice.placed_paths import extract_link_rows
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.schemas.model import ModelConfig
from wilsonzoo.schemas.shifts import ShiftsSpec, Target, UNet
from wilsonzoo.shifts.networks import Decoder, DirectField, UNetField
from wilsonzoo.shifts.observable import Contour
from wilsonzoo.shifts.region import build_box, get_deformation_region
from wilsonzoo.shifts.resizing import find_nearest_size, measure_size_distance, resize_shifts


def format_sizes(sizes: tuple[int, ...]) -> str:
    """Return `sizes` as text, such as "4x4"."""
    return "x".join(map(str, sizes))


class ShiftFields(nn.Module):
    """The fields of the spec's loops, under names such as "4x4", and the decoders that double them."""

    verify_device: Callable[[torch.device], None] | None = None
    """Called with the model's device before each measurement. The loader sets it."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        spec = ShiftsSpec.model_validate(config.spec)
        self.config = config
        self.spec = spec
        self.fields = nn.ModuleDict()
        for loop in spec.loops:
            box = build_box(spec, Target(loop))
            self.fields[format_sizes(loop)] = (
                UNetField(box.shape[0], spec.field.channels)
                if isinstance(spec.field, UNet)
                else DirectField(box, COLOUR_COUNTS[spec.group], mirrored=spec.field.mirrored)
            )
        self.decoders = nn.ModuleList(Decoder(spec.decoders.channels) for _ in range(spec.doublings) if spec.decoders)

    @disable_tf32()
    def shifts(self, target: Target) -> Tensor:
        """Return Δ_i,μ(x) as `[i, mu, x, y, z(, w)]`, on the window or the lattice of `target`.

        In SU(3), i = 0 and 1 are Δ_1 and Δ_2 along diag(2, −1, −1) / 2, and i = 2 and 3 along √3 diag(0, 1, −1) / 2.
        A loop that a model with windows lacks gets the resized field of the nearest one.
        """
        regions = [get_deformation_region(self.spec, Target(target.loop, k)) for k in range(target.doublings + 1)]
        if self.spec.window and target.loop not in self.spec.loops:
            source = find_nearest_size(target.loop, self.spec.loops)
            return resize_shifts(self.shifts(Target(source)), source, regions[0])
        shifts: Tensor = self.fields[format_sizes(target.loop)](regions[0])
        for decoder, coarse, fine in zip(self.decoders, regions, regions[1:], strict=False):
            shifts = decoder(shifts, coarse, fine)
        return shifts

    def build_contour(self, target: Target) -> Contour:
        """Return the deformed contour of `target`."""
        return Contour.from_shifts(self.shifts(target), get_deformation_region(self.spec, target))

    def check_field_supported(self, field: GaugeField) -> None:
        """Raise `InputError` unless `field` is a periodic configuration of the model's theory."""
        if (field.group, len(field.dims)) != (self.spec.group, len(self.spec.dims)):
            expected = f"{self.spec.group} in {len(self.spec.dims)} dimensions"
            raise InputError(f"the model is for {expected}, but the field is {field.group} in {len(field.dims)}")
        if field.boundary != "periodic":
            raise InputError(f"shift fields need a periodic lattice, but time has {field.boundary} boundaries")

    def prepare_links(self, field: GaugeField) -> Tensor:
        """Check `field`, and return its links as `link_rows` on the model's device and in its precision."""
        self.check_field_supported(field)
        prototype = next(self.parameters())
        if self.verify_device:
            self.verify_device(prototype.device)
        return extract_link_rows(field, prototype)

    def list_orientations(self, target: Target, dims: tuple[int, ...]) -> tuple[Plane, ...]:
        """Return the orientations in which the field of `target` fits in `dims`. A square loop uses each plane once."""
        min_extents = self.spec.compute_min_extents(target)
        distinct_planes = dict[tuple[int, ...], Plane]()
        for plane in permutations(range(len(min_extents))):
            excess = [dims[axis] - min_extent for axis, min_extent in zip(plane, min_extents, strict=True)]
            if min(excess) >= 0 and (self.spec.window or not any(excess)):
                distinct_planes.setdefault(tuple(sorted(plane[:2])) if len(set(target.size)) == 1 else plane[:2], plane)
        return tuple(distinct_planes.values())

    def list_targets(self) -> list[Target]:
        """Return each loop of the spec with each number of doublings."""
        return [Target(loop, k) for k in range(self.spec.doublings + 1) for loop in self.spec.loops]

    def loops_for(self, dims: tuple[int, ...]) -> list[tuple[int, int]]:
        """Return the sizes (r, t) of all trained loops whose fields fit on a lattice of extents `dims`."""
        if len(dims) != len(self.spec.dims):
            raise InputError(f"the model is for {len(self.spec.dims)} dimensions, but `dims` has {len(dims)}")
        if loops := [target.size for target in self.list_targets() if self.list_orientations(target, dims)]:
            return loops
        raise InputError(
            f"no field of the model fits {format_sizes(dims)}: {self._format_lattice_requirement(self.list_targets())}"
        )

    def select_target(self, loop: tuple[int, int], dims: tuple[int, ...]) -> Target:
        """Return the target for `loop`, or for its transpose, whose field fits on a lattice of extents `dims`."""
        candidates = [target for size in (loop, loop[::-1]) for target in self.list_targets() if target.size == size]
        if not candidates and self.spec.window:
            pairs = product((loop, loop[::-1]), self.spec.loops)
            candidates = [Target(min(pairs, key=lambda pair: measure_size_distance(*pair))[0])]
        if not candidates:
            sizes = ", ".join(map(format_sizes, sorted({target.size for target in self.list_targets()})))
            raise InputError(
                f"the model has no field for the loop {format_sizes(loop)}, only for {sizes} and their transposes"
            )
        for target in candidates:
            if self.list_orientations(target, dims):
                return target
        requirement = self._format_lattice_requirement(candidates)
        raise InputError(f"the field for {format_sizes(loop)} does not fit {format_sizes(dims)}: {requirement}")

    def _format_lattice_requirement(self, targets: list[Target]) -> str:
        lattices = sorted({self.spec.compute_min_extents(target) for target in targets})
        if self.spec.window:
            return f"the lattice is too small for the window, which needs {format_sizes(lattices[0])}"
        return f"it covers a whole lattice of exactly {' or '.join(map(format_sizes, lattices))}"


def create_field_generator(field: GaugeField, *stream_keys: int) -> np.random.Generator:
    """Return a generator seeded by `field` and `stream_keys` alone, so that resuming or sharding changes no sample."""
    return np.random.default_rng([int(field.fingerprint, 16), *stream_keys])
