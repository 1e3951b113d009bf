"""The user's description of gauge files that have no metadata."""

import re

from wilsonzoo.errors import InputError
from wilsonzoo.schemas.base import Dims, Group, Schema

_AXIS_ALIASES = {"a": "row", "b": "col", "column": "col"}


class FileLayout(Schema):
    """Each format uses only the keys that it requires. `dims` and `group` are checked against every file."""

    axes: str | None = None
    """For `.npy` and HDF5: the array's axes in order, such as "mu t z y x row col". `row col` may be omitted."""
    directions: str | None = None
    """For `.npy` and HDF5: the order along `mu`, such as "txyz". By default x, y, (z,) t."""
    dataset: str | None = None
    """For an HDF5 file with several fields: the dataset, or the HDF5 group that contains X, Y, Z and T."""
    dims: Dims | None = None
    """For a LIME file without metadata: the extents x, y, (z,) t."""
    group: Group | None = None
    """The gauge group. It is detected from the links, so this is only a check."""

    def arrangement(self, shape: tuple[int, ...]) -> tuple[list[int], list[int]]:
        """Resolve `axes` and `directions` for a stored array of `shape`.

        Returns:
            The index of each of `t, (z,) y, x, mu, row, col` among the stored axes, and the index of each of
            x, y, (z,) t along `mu`.
        """
        if len(shape) not in (6, 7):
            raise InputError(f"expected a gauge field with 6 or 7 axes, got an array of shape {shape}")
        standard_directions = get_direction_names(len(shape) - 3)
        standard_axes = [*standard_directions[::-1], "mu", "row", "col"]
        if self.axes is None:
            example = ",".join(["mu", *standard_directions[::-1]])
            raise InputError(f"the axis order of an array of shape {shape} is unknown: give `axes=`, such as {example}")
        axes = [_AXIS_ALIASES.get(name, name) for name in re.findall(r"\w+", self.axes.lower())]
        if len(axes) == len(shape) - 2:
            axes += ["row", "col"]
        if sorted(axes) != sorted(standard_axes):
            raise InputError(f"axes {self.axes!r} must name each of {' '.join(standard_axes)} once, for shape {shape}")
        directions = re.findall(r"\w", (self.directions or standard_directions).lower())
        mu_length = shape[axes.index("mu")]
        if sorted(directions) != sorted(standard_directions) or mu_length != len(standard_directions):
            raise InputError(
                f"mu has length {mu_length} and the order {directions}, expected a permutation of {standard_directions}"
            )
        return [axes.index(name) for name in standard_axes], [directions.index(name) for name in standard_directions]


def get_direction_names(dimension_count: int) -> str:
    """Return the letters of the directions in the order of `mu`, for a `dimension_count` of 3 or 4."""
    return "xyzt" if dimension_count == 4 else "xyt"
