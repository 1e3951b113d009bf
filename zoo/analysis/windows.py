"""The fit windows that a user chooses."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wilsonzoo.analysis.sectors import Sector
from wilsonzoo.errors import InputError

FitWindow = tuple[int, int]
"""The first and the last t of the effective masses that are fitted."""

FitWindows = FitWindow | Mapping[Any, FitWindow]
"""One window for all levels, or a mapping whose keys are, in order of precedence: (r, channel, n), (r, n),
(r, channel), channel, r, and None for the remaining levels.

A vector r is written as "2:2:1". (r, n) is a level in the ground state's channel.
Levels without a window average over all windows.
"""


def resolve_windows(
    windows: FitWindows | None, t_max: Mapping[Sector, int], level_counts: Mapping[Sector, int], t0: int, step: int = 1
) -> dict[tuple[Sector, int], FitWindow]:
    """Return the validated window of each (sector, n) that has one. `t_max` is the last t of each sector."""
    if windows is None:
        return {}
    windows_by_key: Mapping[Any, FitWindow] = windows if isinstance(windows, Mapping) else {None: windows}
    keys_by_level = {(sector, n): _list_keys(sector, n) for sector, count in level_counts.items() for n in range(count)}
    for key in windows_by_key:
        if not any(key in keys for keys in keys_by_level.values()):
            raise InputError(f"`window=` has the key {key!r}, but {_describe_levels(level_counts)}")
    resolved = {}
    for (sector, n), keys in keys_by_level.items():
        window = next((windows_by_key[key] for key in keys if key in windows_by_key), None)
        if window is not None:
            resolved[sector, n] = _validate_window(window, t0, t_max[sector] - step, step)
    return resolved


def _list_keys(sector: Sector, n: int) -> list[object]:
    """Return the keys of `FitWindows` that match level `n` of `sector`, in order of precedence."""
    r = sector.r if isinstance(sector.r, int) else str(sector.r)
    channel = sector.channel
    keys: list[object] = [(r, channel, n)]
    if sector.has_ground_state:
        keys.append((r, n))
    if channel:
        keys += [(r, channel), channel]
    return [*keys, r, None]


def _describe_levels(level_counts: Mapping[Sector, int]) -> str:
    counts = {sector.channel: count for sector, count in level_counts.items()}
    limits = ", ".join(f"{count} in {channel}" if channel else str(count) for channel, count in counts.items())
    separations = sorted({sector.r for sector in level_counts})
    return f"r is one of {separations} and n is below {limits}"


def _validate_window(window: FitWindow, t0: int, last_time: int, step: int) -> FitWindow:
    ends = np.asarray(window)
    if ends.shape != (2,) or ends.dtype.kind not in "iu" or not t0 <= ends[0] <= ends[1] <= last_time:
        raise InputError(
            f"`window=` must be a first and a last t among the effective masses {t0} to {last_time}, got {window}"
        )
    if (ends % step).any():
        raise InputError(f"`window=` must start and end at measured times, which are multiples of {step}, got {window}")
    return int(ends[0]), int(ends[1])
