"""Separations, their orientations, and the grid's tables for displacements."""

import copy
import pickle

import pytest

from wilsonzoo.grid import Grid
from wilsonzoo.lattice.geometry import Geometry, list_orientations
from wilsonzoo.schemas.geometry import sort_separations, to_separation


@pytest.mark.parametrize(
    ("value", "expected_label", "expected_length", "expected_orientation_count"),
    [
        ((0, -3, 0), "3", 3, 3),
        ("3:0", "3", 3, 3),
        ((1, 0, -2), "2:1:0", 5**0.5, 12),
        ("1:2:2", "2:2:1", 3, 12),
        ("1:1:1", "1:1:1", 3**0.5, 4),
        ("3:2:1", "3:2:1", 14**0.5, 24),
        ((0, 0, 0), "0", 0, 1),
    ],
)
def test_separation_ignores_orientation(value, expected_label, expected_length, expected_orientation_count):
    separation = to_separation(value)
    assert f"{separation}" == expected_label
    assert float(separation) == pytest.approx(expected_length)
    assert len(list_orientations(separation, 3)) == expected_orientation_count
    assert pickle.loads(pickle.dumps(separation)) == copy.deepcopy(separation) == separation


def test_separations_of_equal_length_stay_distinct():
    separations = sort_separations(map(to_separation, ["2:2:1", "4:3:0", 5, 3, (1, 2, 2), "1:1"]))
    assert list(map(str, separations)) == ["1:1:0", "3", "2:2:1", "5", "4:3:0"]
    assert separations[1] != separations[2]


def test_geometry_along_axis():
    geometry = Geometry.along_axis(1, 2, dimensions=3)
    assert geometry == Geometry(displacement=(0, 2, 0), frame=(1, 2, 0), reference_path=((1, 2), (1, 2)))


def test_shift_table_adds_displacement_periodically():
    expected = [(x + 2) % 3 + 3 * ((y - 1) % 4) + 12 * z for z in range(2) for y in range(4) for x in range(3)]
    assert Grid((3, 4, 2)).get_shift_table((2, -1, 0)).tolist() == expected
