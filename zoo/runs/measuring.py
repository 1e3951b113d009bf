"""Drive the measurer of any method over configurations: test the action, measure, and time."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from wilsonzoo.analysis.chain import Array
from wilsonzoo.analysis.run_data import Arrays
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.methods import ActionStatistic, Measurer

_LOOKAHEAD_SITE_COUNT = 2**18
"""The action is tested on this many sites before any is measured, which gives β to 0.1% in 3D SU(2)."""

_OUTLIER_SIGNIFICANCE_LEVEL = 1e-10
"""The probability that one configuration with the stated action fails the test."""


class Measured(NamedTuple):
    """The arrays of a configuration's record, and the seconds that its moments and its measurement took."""

    arrays: Arrays
    seconds: float


class Outlier(NamedTuple):
    """A configuration that contradicts the stated action by itself, and is not measured."""

    message: str


class _Prepared[Key](NamedTuple):
    key: Key
    moments: Array | None
    measure: Callable[[], Arrays]
    seconds: float


def measure_fields[Key](
    measurer: Measurer, keyed_fields: Iterable[tuple[Key, GaugeField]], stored_moments: Sequence[Array] = ()
) -> Iterator[tuple[Key, Measured | Outlier]]:
    """Yield the key and the outcome of each field, in order.

    If the measurement depends on the action, a batch of fields is tested before any of them is measured, so that a
    wrong action raises `InputError` before it leaves anything in a run. `stored_moments` has the `action` array of
    each configuration that the run holds already.
    """
    prepared = (_prepare_field(measurer, key, field) for key, field in keyed_fields)
    statistic = measurer.action_statistic
    if statistic is None:
        for item in prepared:
            yield item.key, _measure_field(item)
        return
    validator = ActionValidator(statistic, stored_moments)
    lookahead_count = _LOOKAHEAD_SITE_COUNT // math.prod(measurer.measurement.dims)
    while batch := list(islice(prepared, 1 + lookahead_count)):
        messages = validator.validate_batch([np.asarray(item.moments) for item in batch])
        for item, message in zip(batch, messages, strict=True):
            yield item.key, Outlier(message) if message else _measure_field(item)
        if not statistic.tests_every_batch:
            lookahead_count = 0


class ActionValidator:
    """Tests each configuration with `statistic`, and the pooled moments of all that pass and of `stored_moments`."""

    def __init__(self, statistic: ActionStatistic, stored_moments: Sequence[Array]) -> None:
        self._statistic = statistic
        self._total: Array = np.sum(stored_moments, axis=0)
        self._accepted_count = len(stored_moments)

    def validate_batch(self, batch: Sequence[Array]) -> list[str | None]:
        """Return for the moments of each configuration in `batch` an error message if it is an outlier, or None.

        Raises:
            InputError: If the pooled moments contradict the action.
        """
        statistic = self._statistic
        messages = [statistic.find_mismatch(moments, _OUTLIER_SIGNIFICANCE_LEVEL) for moments in batch]
        valid = [moments for moments, message in zip(batch, messages, strict=True) if message is None]
        is_mostly_outliers = 2 * (len(valid) + self._accepted_count) <= len(batch)
        if is_mostly_outliers and (statistic.tests_every_batch or not self._accepted_count):
            statistic.check_moments(np.sum(batch, axis=0))  # The stated action is the likelier cause.
        if valid:
            batch_total = np.sum(valid, axis=0)
            if statistic.tests_every_batch:
                statistic.check_moments(batch_total)
            self._total = self._total + batch_total
            self._accepted_count += len(valid)
            statistic.check_moments(self._total)
        return messages


def _prepare_field[Key](measurer: Measurer, key: Key, field: GaugeField) -> _Prepared[Key]:
    start = time.perf_counter()
    moments, measure = measurer.prepare_field(field)
    return _Prepared(key, moments, measure, time.perf_counter() - start)


def _measure_field[Key](prepared: _Prepared[Key]) -> Measured:
    start = time.perf_counter()
    arrays = prepared.measure()
    if prepared.moments is not None:
        arrays["action"] = prepared.moments
    return Measured(arrays, prepared.seconds + time.perf_counter() - start)
