"""The driver of the action test, with a statistic whose moments are [count, sum] of unit normal variables."""

from dataclasses import dataclass
from pkgutil import resolve_name

import numpy as np
import pytest

from wilsonzoo import InputError
from wilsonzoo.methods import METHODS_BY_KIND
from wilsonzoo.runs.measuring import ActionValidator


@dataclass
class MeanStatistic:
    tests_every_batch: bool

    def find_mismatch(self, moments, significance_level):
        return "outlier" if abs(moments[1]) > 6 else None

    def check_moments(self, moments):
        if abs(moments[1]) > 4 * np.sqrt(moments[0]):
            raise InputError(f"wrong action in {moments[0]} configurations")


def build_moments(*values):
    return [np.array([1, value]) for value in values]


@pytest.mark.parametrize("tests_every_batch", [False, True])
def test_validator_excludes_outlier_from_pooled_moments(tests_every_batch):
    validator = ActionValidator(MeanStatistic(tests_every_batch), [])
    assert validator.validate_batch(build_moments(0, 100, 1)) == [None, "outlier", None]
    assert validator.validate_batch(build_moments(100)) == ["outlier"]


@pytest.mark.parametrize("tests_every_batch", [False, True])
def test_validator_rejects_first_batch_of_outliers(tests_every_batch):
    with pytest.raises(InputError, match="in 3 configurations"):
        ActionValidator(MeanStatistic(tests_every_batch), []).validate_batch(build_moments(0, 100, 100))


@pytest.mark.parametrize("tests_every_batch", [False, True])
def test_validator_pools_stored_moments(tests_every_batch):
    with pytest.raises(InputError, match="in 2 configurations"):
        ActionValidator(MeanStatistic(tests_every_batch), build_moments(3)).validate_batch(build_moments(3))


def test_validator_tests_later_batch_separately_on_request():
    stored = build_moments(*[0] * 20)
    assert ActionValidator(MeanStatistic(False), stored).validate_batch(build_moments(3, 3)) == [None, None]
    with pytest.raises(InputError, match="in 2 configurations"):
        ActionValidator(MeanStatistic(True), stored).validate_batch(build_moments(3, 3))


@pytest.mark.parametrize("kind", METHODS_BY_KIND)
def test_method_table_names_importable_callables(kind):
    names = [value for value in vars(METHODS_BY_KIND[kind]).values() if isinstance(value, str)]
    assert len(names) >= 7
    assert all(callable(resolve_name(name)) for name in names)
