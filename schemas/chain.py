"""The description of a Markov chain, from which it can be reproduced."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from wilsonzoo.schemas.base import Beta, Dims, Group, Schema, Seed

GaugeAction = Literal["wilson", "symanzik", "iwasaki"]

RECTANGLE_COEFFICIENTS: dict[GaugeAction, float] = {"wilson": 0.0, "symanzik": -1 / 12, "iwasaki": -0.331}
"""c1 in S = β Σ [c0 (1 − Re tr plaquette / Nc) + c1 (1 − Re tr rectangle / Nc)], with c0 + 8 c1 = 1."""

_MIN_RECTANGLE_EXTENT = 3


def _normalize_action_name(name: object) -> object:
    return name.lower() if isinstance(name, str) else name


class Sampling(Schema):
    """How configurations are drawn. An *update* is one heat-bath sweep followed by overrelaxation sweeps."""

    seed: Seed
    """The seed of the random numbers. Different seeds give independent chains."""
    thermalisation: int = Field(default=200, ge=0, le=10**7)
    """The number of updates from unit links before the first configuration is drawn."""
    separation: int = Field(default=10, ge=1, le=10**6)
    """The number of updates before each configuration."""
    overrelaxation: int = Field(default=4, ge=0, le=100)
    """The number of overrelaxation sweeps in an update."""


class ChainSpec(Sampling):
    """Pure gauge theory on a periodic lattice."""

    group: Group
    """The gauge group, "SU(2)" or "SU(3)". "su2" and "su3" are accepted too."""
    dims: Dims
    """The extents x, y, (z,) t."""
    beta: Beta
    """2 Nc / g0², for every action."""
    action: Annotated[GaugeAction, BeforeValidator(_normalize_action_name)] = Field(
        default="wilson", exclude_if=lambda action: action == "wilson"
    )
    """wilson, or with 1×2 rectangles and c0 + 8 c1 = 1: symanzik (tree level, c1 = −1/12) or iwasaki (c1 = −0.331)."""

    @property
    def wilson_beta(self) -> float | None:
        """`beta` for the Wilson action, and None for an improved action."""
        return self.beta if self.action == "wilson" else None

    @model_validator(mode="after")
    def _check_extents(self) -> Self:
        if self.action != "wilson" and min(self.dims) < _MIN_RECTANGLE_EXTENT:
            raise ValueError(
                f"the {self.action} action needs extents of at least {_MIN_RECTANGLE_EXTENT}, got dims "
                f"{'x'.join(map(str, self.dims))}: a rectangle would contain a link twice"
            )
        return self
