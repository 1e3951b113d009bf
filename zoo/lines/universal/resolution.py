"""The numbers of smearing steps and of links that a universal spec stands for at one lattice spacing."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate

from wilsonzoo.lines.encoder import GluonEncoder, InputLevels
from wilsonzoo.schemas.universal import CubicLayer, TrunkInputs, UniversalInputs


def resolve_encoder(spec: TrunkInputs, scale: float) -> GluonEncoder:
    """Return the inputs at `scale`. Their number and order are the same at every scale."""
    steps = round_ascending(level.steps * scale**level.exponent for level in spec.levels)
    lines, staples = (spec.lines, spec.staples) if isinstance(spec, UniversalInputs) else ((), ())
    levels = InputLevels(
        base=steps[spec.base],
        lines=tuple(steps[index] for index in lines),
        links=tuple(steps[index] for index in spec.links),
        clovers=tuple(steps[index] for index in spec.clovers),
        staples=round_ascending(max(1, depth * scale) for depth in staples),
    )
    return _build_encoder(levels)


def resolve_hop_length(layer: CubicLayer, scale: float) -> int:
    """Return the number of links in a hop of `layer`, or 0 if it is no convolution."""
    return max(1, round((layer.hop or 0) * scale)) if layer.kind == "convolution" else 0


def compute_reach(layers: Iterable[CubicLayer], scale: float) -> int:
    """Return the largest distance, in steps, from a site to the links on which the outputs of `layers` depend."""
    return 1 + sum(resolve_hop_length(layer, scale) for layer in layers)


def round_ascending(values: Iterable[float]) -> tuple[int, ...]:
    """Return the nearest integers to `values`, each raised if necessary to exceed the one before."""
    return tuple(accumulate(map(round, values), lambda previous, value: max(previous + 1, value)))


@lru_cache(maxsize=256)
def _build_encoder(levels: InputLevels) -> GluonEncoder:
    return GluonEncoder(levels, dimensions=3)
