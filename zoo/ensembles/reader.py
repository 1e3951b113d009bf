"""Reading a gauge file into a validated `GaugeField`."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wilsonzoo.errors import InputError, prefix_errors
from wilsonzoo.files import PathName
from wilsonzoo.formats import GaugeFile, read_file
from wilsonzoo.formats.common import parse_float
from wilsonzoo.lattice.chain import ImprovedActionField
from wilsonzoo.lattice.field import GaugeField, build_external_field
from wilsonzoo.lattice.validation import PLAQUETTE_MARGIN, compute_noise_threshold
from wilsonzoo.schemas.chain import RECTANGLE_COEFFICIENTS, GaugeAction
from wilsonzoo.schemas.layout import FileLayout

_IMPROVED_ACTIONS: dict[str, GaugeAction] = {action: action for action, c1 in RECTANGLE_COEFFICIENTS.items() if c1}

TEXT_HEADER_TOLERANCE = 1e-5
"""Some NERSC headers have only six digits."""
BINARY_HEADER_TOLERANCE = 1e-6
HIREP_BOUNDARY_WEIGHT_RANGE = (0.75, 1.25)
"""Accepted values of the improvement coefficients cs and ct, which HiRep does not store."""


def read_gauge(path: PathName, layout: FileLayout | None = None, *, single: bool = False, **keys: Any) -> GaugeField:
    """Read a gauge file, and check its checksum, its unitarity and the values in its header.

    Args:
        path: A file in any supported format, plain or compressed. The format is detected from the content.
        layout: The description of a file without metadata.
        single: Whether to round 64-bit links to complex64 while reading, which halves the memory. The fingerprint
            stays the same.
        keys: Keys of the layout, such as `axes="mu t z y x"` or `dims=(8, 8, 8, 16)`.
    """
    layout = FileLayout.parse({**dict(layout or ()), **keys}, "read_gauge")
    return build_validated_field(read_file(Path(path), layout, single=single), path)


def build_validated_field(file: GaugeFile, path: PathName) -> GaugeField:
    """Validate the links of `file` and compare them with its header. Messages start with `path`."""
    seed_match = re.fullmatch(r"[0-9]{1,19}", file.header.get("SEED", ""))
    with prefix_errors(path):
        field = build_external_field(
            file.links,
            file.direction_indices,
            wilson_beta=_parse_pure_gauge_beta(file.header, "wilson"),
            format=file.format.lower(),
            seed=int(seed_match[0]) if seed_match else None,
        )
        _check_header_values(file, field)
    if action := _IMPROVED_ACTIONS.get(file.header.get("ACTION", "").lower()):
        beta = _parse_pure_gauge_beta(file.header, action)
        field = ImprovedActionField(field.links, format=field.format, seed=field.seed, action=action, beta=beta)
    if (
        file.advisory_plaquette is not None
        and not abs(file.advisory_plaquette - field.plaquette) <= TEXT_HEADER_TOLERANCE
    ):
        warnings.warn(
            f"{path}: a metadata record states plaquette = {file.advisory_plaquette:.8f},"
            f" but the links give {field.plaquette:.8f}",
            stacklevel=2,
        )
    return field


def _check_header_values(file: GaugeFile, field: GaugeField) -> None:
    """Raise `InputError` unless the plaquette and the link trace in the header of `file` match `field`."""
    matches_boundary_plaquette = _BOUNDARY_PLAQUETTE_TESTS.get((file.format, field.boundary))
    if matches_boundary_plaquette and len(field.dims) == 4 and matches_boundary_plaquette(file.plaquette or 0, field):
        return
    tolerance = TEXT_HEADER_TOLERANCE if file.format == "NERSC" else BINARY_HEADER_TOLERANCE
    for name, expected in (("plaquette", file.plaquette), ("link_trace", file.link_trace)):
        actual = getattr(field.averages, name)
        if expected is not None and not abs(expected - actual) <= tolerance:
            message = f"the header states {name} = {expected:.8g}, but the links give {actual:.8g}"
            if file.format == "openQCD":
                message += ": they may be in another order, such as DDalphaAMG's, which is not supported"
            raise InputError(message)


def _matches_openqcd_schroedinger(header_plaquette: float, field: GaugeField) -> bool:
    """Return whether openQCD's `header_plaquette` is plausible for `field`, a Schrödinger functional.

    It includes the spatial plaquettes at time T, which are 1, and the temporal ones that end there. The file omits
    the links at T, so the latter are solved for and compared with those one step earlier, which they exceed by 0.06
    at β = 6.
    """
    *_, previous_plaquette, seam_plaquette = field.temporal_plaquettes
    implied_plaquette = 2 * field.dims[-1] * (header_plaquette - field.plaquette) + seam_plaquette - 1
    tolerance = 2 * PLAQUETTE_MARGIN + compute_noise_threshold(3 * field.grid.sites, field.colours)
    return abs(implied_plaquette - previous_plaquette) <= tolerance


def _matches_hirep_open(header_plaquette: float, field: GaugeField) -> bool:
    """Return whether HiRep's `header_plaquette` is plausible for `field`, which has open boundaries.

    It is a sum over T − 1 slices, with weight cs/2 for the spatial plaquettes at each boundary and ct for the temporal
    ones next to it.
    """
    spatial = field.spatial_plaquettes
    temporal = field.temporal_plaquettes
    boundary_sum = (spatial[0] + spatial[-1]) / 2 + temporal[0] + temporal[-2]
    bulk_sum = sum(spatial[1:-1]) + sum(temporal[1:-2])
    implied_boundary_sum = 2 * (field.dims[-1] - 1) * header_plaquette - bulk_sum
    min_sum, max_sum = sorted(weight * boundary_sum for weight in HIREP_BOUNDARY_WEIGHT_RANGE)
    return min_sum <= implied_boundary_sum <= max_sum


def _matches_hirep_schroedinger(header_plaquette: float, field: GaugeField) -> bool:
    """Return whether HiRep's `header_plaquette` is plausible for `field`, a Schrödinger functional of extent T.

    It is a sum divided by T, or by T + 2 for chirally rotated fermions. The spatial plaquettes at the boundaries have
    weight 0, and the temporal ones next to them weight ct, or 1/2 in files from HiRep's openQCD converter. Those at
    time 0 serve as the estimate for time T.
    """
    boundary_sum = 2 * field.temporal_plaquettes[0]
    bulk_sum = sum(field.spatial_plaquettes[1:]) + sum(field.temporal_plaquettes[1:-1])
    min_weight, max_weight = HIREP_BOUNDARY_WEIGHT_RANGE
    return any(
        min_weight / 2 * boundary_sum <= 2 * divisor * header_plaquette - bulk_sum <= max_weight * boundary_sum
        for divisor in (field.dims[-1], field.dims[-1] + 2)
    )


_BOUNDARY_PLAQUETTE_TESTS = {
    ("openQCD", "schroedinger"): _matches_openqcd_schroedinger,
    ("HiRep", "open"): _matches_hirep_open,
    ("HiRep", "schroedinger"): _matches_hirep_schroedinger,
}
"""By format and boundary, for headers whose plaquette depends on values that are not in the file."""


def build_action_header(action: GaugeAction) -> dict[str, str]:
    """Return the header keys that, with BETA, mark a file as pure gauge with `action`."""
    c1 = RECTANGLE_COEFFICIENTS[action]
    return {"ACTION": action, "FERMIONS": "none", **({"C1": str(c1)} if c1 else {})}


def _parse_pure_gauge_beta(header: Mapping[str, str], action: GaugeAction) -> float | None:
    """Return BETA if `header` marks the configuration as pure gauge with `action`, and otherwise None."""
    beta = header.get("BETA", "")
    has_action = build_action_header(action).items() <= header.items()
    return float(beta) if has_action and re.fullmatch(r"\d+(\.\d*)?", beta) else None


def check_wilson_beta_applies(action: GaugeAction, wilson_beta: float | None) -> None:
    """Raise `InputError` if `wilson_beta` is given although `action` is an improved action."""
    if action != "wilson" and wilson_beta is not None:
        raise InputError(f"the gauge action is {action}, but `wilson_beta=` states the Wilson action: omit it")


def resolve_wilson_beta(field: GaugeField, wilson_beta: float | None) -> float | None:
    """Return the β of the Wilson action from `field` or from the user's `wilson_beta`, or None if neither has one.

    Raises:
        InputError: If the two values differ, or `wilson_beta` is given for a field of an improved action.
    """
    if isinstance(field, ImprovedActionField):
        check_wilson_beta_applies(field.action, wilson_beta)
    if None not in (field.wilson_beta, wilson_beta) and field.wilson_beta != wilson_beta:
        raise InputError(f"it was made at β = {field.wilson_beta}, not at the stated β = {wilson_beta}")
    return wilson_beta or field.wilson_beta


def add_action_keys(header: Mapping[str, str], field: GaugeField, wilson_beta: float | None) -> dict[str, str]:
    """Return a copy of `header`, with the keys of the action if `field` or `wilson_beta` gives its β.

    Raises:
        InputError: If `wilson_beta` is out of range, or the new keys contradict `header` or `field`.
    """
    if wilson_beta is not None and not 0 < wilson_beta <= 1000:
        raise InputError(f"β must be above 0 and at most 1000, got {wilson_beta}")
    wilson_header = build_action_header("wilson")
    for key, expected in wilson_header.items():
        if wilson_beta is not None and header.get(key, expected).lower() != expected:
            raise InputError(
                f"the header states {key} = {header[key]}, expected {expected} for pure gauge with the Wilson action"
            )
    beta = resolve_wilson_beta(field, wilson_beta)
    if isinstance(field, ImprovedActionField):
        pure_gauge_keys = {**build_action_header(field.action), "BETA": str(field.beta)} if field.beta else {}
        return {"ACTION": field.action, **pure_gauge_keys, **header}
    if beta is None:
        return dict(header)
    if parse_float(header.get("BETA", "")) not in (None, beta):
        raise InputError(f"the header states β = {header['BETA']}, expected β = {beta}")
    return {**header, **wilson_header, "BETA": str(beta)}
