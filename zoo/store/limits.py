"""Resource limits of a model. Each limit is checked before the memory or time is spent."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final

from wilsonzoo.errors import InputError
from wilsonzoo.schemas.base import COLOUR_COUNTS
from wilsonzoo.schemas.channels import count_fields, get_copy_counts
from wilsonzoo.schemas.geometry import OFF_AXIS_CHANNELS
from wilsonzoo.schemas.lines import Layer, LinesSpec, SmearedInputs
from wilsonzoo.schemas.shifts import ShiftsSpec, Target
from wilsonzoo.schemas.universal import TrunkInputs, UniversalInputs, count_cubic_fields

CONFIG = "config.json"
CARD = "README.md"
WEIGHTS: Final = "model.safetensors"
TEST_VECTOR: Final = "test_vector.safetensors"

MAX_FILE_BYTES = {CONFIG: 2**23, WEIGHTS: 2**29, TEST_VECTOR: 2**24}
MAX_VALUE_COUNT = 2**18
"""The limit for a config or recipe. The largest bundled config has about 5,000 values."""
MAX_TRAINING_STEPS = 10**7
"""The limit for one schedule. Each step's losses stay in memory and in the checkpoint."""
MAX_WEIGHT_COUNT = 2**25
"""The limit for all networks of a model. For an interpolator it also bounds the work at a site."""
MAX_CHANNEL_WEIGHTS = 2**23
MAX_CHANNEL_LAYER_WEIGHTS = 2**21
"""Building a layer's average over the 16 elements of D4h takes about 400 bytes for each weight."""
MAX_FIELD_SITE_COUNT = 2**23
"""The limit for the windows or lattices of all shift fields, with 6 shifts at a site, whose tables take a few hundred
bytes."""


def check_file_size(name: str, size: int | None) -> None:
    """Raise `InputError` if the `size` in bytes of the model file `name` is unknown or above its limit."""
    if size is None or size > MAX_FILE_BYTES[name]:
        actual = "an unknown size" if size is None else f"{size} bytes"
        raise InputError(f"{name} has {actual}, but may have at most {MAX_FILE_BYTES[name]} bytes")


def check_value_count(name: str, content: bytes) -> None:
    """Bound the values of a JSON or TOML document by its delimiters, without parsing it.

    The file size is no bound on memory: pydantic allocates over a kilobyte for each invalid two-byte array item.
    """
    value_count = sum(content.count(delimiter) for delimiter in b",[{")
    if value_count > MAX_VALUE_COUNT:
        raise InputError(f"{name} has about {value_count} values, but may have at most {MAX_VALUE_COUNT}")


def check_resource_limits(spec: LinesSpec | ShiftsSpec) -> None:
    """Raise `InputError` if the model of `spec` would have too many weights or sites.

    The file sizes do not bound those: a few kilobytes of decoders can describe gigabytes of fields.
    """
    checks: dict[str, Callable[[Any], None]] = {"lines": _check_lines_limits, "shifts": _check_shifts_limits}
    checks[spec.kind](spec)


def _check_lines_limits(spec: LinesSpec) -> None:
    weight_counts = list(estimate_layer_weight_counts(spec))
    _check_limit(sum(weight_counts), MAX_WEIGHT_COUNT, "weights")
    if None not in spec.outputs:
        _check_limit(sum(weight_counts), MAX_CHANNEL_WEIGHTS, "weights in networks with channels")
        _check_limit(max(weight_counts), MAX_CHANNEL_LAYER_WEIGHTS, "weights in one layer with channels")


def _check_shifts_limits(spec: ShiftsSpec) -> None:
    _check_limit(estimate_unet_weight_count(spec), MAX_WEIGHT_COUNT, "weights")
    shifts_per_site = 2 * (COLOUR_COUNTS[spec.group] - 1) * len(spec.dims)
    _check_limit(count_field_sites(spec), MAX_FIELD_SITE_COUNT * 6 // shifts_per_site, "sites of shift fields")


def _check_limit(count: int, limit: int, quantity: str) -> None:
    if count > limit:
        raise InputError(f"the spec asks for about {count:.1e} {quantity}, but a model may have at most {limit:.1e}")


def estimate_layer_weight_counts(spec: LinesSpec) -> Iterator[int]:
    """Yield the size of the whitening matrix, and of each layer of the trunk and of each separation's head.

    The sizes are for four dimensions, without the columns of biases and start paths.
    tests/store/test_weight_counts.py compares them with the built layers.
    """
    if spec.universal:
        yield from _count_universal_weights(spec, spec.universal)
        return
    inputs = spec.inputs
    width = count_fields(inputs.width)
    gluon_count = 12 * len(inputs.clovers) + 6 * len(inputs.links) if isinstance(inputs, SmearedInputs) else 0
    inserted_count = count_fields(spec.trunk[-1].width) if spec.trunk else 16
    yield gluon_count**2
    yield from _count_hidden_layer_weights(gluon_count, spec.trunk)
    for r in spec.separations or ():
        yield (r + 1) * inserted_count * width
        yield from _count_hidden_layer_weights(width, spec.layers)


def _count_universal_weights(spec: LinesSpec, inputs: TrunkInputs) -> Iterator[int]:
    """Yield sizes that count a trunk's weight six times, since O_h × C has six times the elements of D4h."""
    input_count = 12 * len(inputs.clovers) + 6 * len(inputs.links)
    for layer in inputs.site_layers:
        term_count = (7 if layer.kind == "convolution" else 1) * input_count + count_cubic_fields(layer.factors) ** 2
        input_count = count_cubic_fields(layer.width)
        yield 6 * input_count * term_count
    if spec.layers:
        yield 10 * input_count * count_fields(spec.inputs.width)
        yield from _count_hidden_layer_weights(count_fields(spec.inputs.width), spec.layers)
    if isinstance(inputs, UniversalInputs) and inputs.off_axis_factors:
        # A doublet has three Cartesian components, and each weight is a polynomial of ten terms in the direction.
        factor_count = 2 * count_fields(inputs.off_axis_factors)
        output_count = 2 * sum(get_copy_counts(spec.layers[0].width).get(name, 0) for name in OFF_AXIS_CHANNELS)
        yield 6 * 10 * 10 * input_count * (factor_count + output_count)
        yield 6 * 10 * output_count * factor_count**2


def _count_hidden_layer_weights(input_count: int, layers: Sequence[Layer]) -> Iterator[int]:
    """Yield each layer's size. An output has 7 weights per input in a convolution, or 1 per pair of factors."""
    for layer in layers:
        term_counts = {
            "linear": input_count,
            "convolution": 7 * input_count,
            "bilinear": input_count + count_fields(layer.factors or input_count) ** 2,
        }
        output_count = count_fields(layer.width)
        projection_count = input_count * count_fields(layer.factors or 0)
        yield output_count * term_counts[layer.kind] + projection_count
        input_count = output_count


def estimate_unet_weight_count(spec: ShiftsSpec) -> int:
    """Return about how many weights the U-nets of `spec` have, from the widest level, which has most of them."""
    if spec.field.kind != "unet":
        return 0
    max_channel_count = spec.field.channels * spec.dims[0] // 4
    return len(spec.loops) * 120 * max_channel_count**2


def count_field_sites(spec: ShiftsSpec) -> int:
    """Return the total volume of the minimal lattices of all shift fields of `spec`."""
    targets = (Target(loop, doublings) for loop in spec.loops for doublings in range(spec.doublings + 1))
    return sum(math.prod(spec.compute_min_extents(target)) for target in targets)
