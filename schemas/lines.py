"""The spec of a Wilson-line interpolator, which alone rebuilds its networks."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from wilsonzoo.schemas.base import Beta, Dims, Group, Schema, sort_unique
from wilsonzoo.schemas.channels import (
    GLUELUMP_CHANNELS,
    GROUND_CHANNEL,
    SPLIT_CHANNEL,
    Count,
    OutputWidth,
    Width,
    count_fields,
    get_copy_counts,
)
from wilsonzoo.schemas.classical import (
    ApeLines,
    CoulombLines,
    Depth,
    GluelumpLoops,
    SmearingLevels,
    SmearingSteps,
    StapleWeight,
)
from wilsonzoo.schemas.geometry import Separation, get_off_axis_irreps
from wilsonzoo.schemas.universal import Calibration, GluelumpInputs, TrunkInputs, UniversalInputs

Separations = Annotated[
    tuple[Annotated[int, Field(ge=1, le=64)], ...], Field(min_length=1), AfterValidator(sort_unique)
]
TemporalLinks = Literal["thin", "multihit", "hyp1", "hyp2"]
"""The static quarks' links. Multihit lowers the noise and keeps every mean, but needs the Wilson action at a known β.
HYP smearing lowers the noise, and all energies by one constant beyond r = 2."""
ADJOINT_MULTIHIT_ERROR = (
    "multihit links are wrong for the adjoint source of a gluelump: use `temporal_links=hyp2`, or thin links"
)
HYP_PARAMETERS = {"hyp1": (0.75, 0.6, 0.3), "hyp2": (1.0, 1.0, 0.5)}


class Layer(Schema):
    """Eq. 9 (linear), 10 (bilinear) or 11 (convolution) of arXiv:2604.07226."""

    kind: Literal["linear", "bilinear", "convolution"]
    """The type of the layer. Only a convolution reads neighbouring sites."""
    width: Width
    """The number of outputs, or of copies of each channel."""
    factors: Width | None = None
    """The number of linear combinations of the inputs that a bilinear layer multiplies. By default, the inputs."""

    @model_validator(mode="after")
    def _check_factors(self) -> Self:
        if self.factors and self.kind != "bilinear":
            raise ValueError(f"a {self.kind} layer takes no `factors`")
        return self


def count_convolutions(layers: Iterable[Layer]) -> int:
    """Return the number of convolutions among `layers`."""
    return sum(1 for layer in layers if layer.kind == "convolution")


def count_working_channels(inputs: OutputWidth, layers: Sequence[Layer]) -> int:
    """Return the maximum number of fields that one of `layers` reads and writes. The first has the width `inputs`."""
    widths = [inputs, *(layer.width for layer in layers)]
    counts = (
        count_fields(input_width) + count_fields(layer.width) + count_fields(layer.factors or 0)
        for input_width, layer in zip(widths, layers, strict=False)
    )
    return max(counts, default=2 * count_fields(inputs))


class PlaquetteInputs(Schema):
    """The paper's first layer: a linear layer on the straight line and its distinct plaquette insertions."""

    kind: Literal["plaquettes"] = "plaquettes"
    """Selects plaquette insertions."""
    width: Count
    """The number of outputs of this layer."""


class SmearedInputs(Schema):
    """A linear layer on smeared lines, and on the outputs of a `trunk` inserted at each site of the line."""

    kind: Literal["smeared"] = "smeared"
    """Selects smeared lines with a trunk."""
    width: Width
    """The number of outputs of this layer, or of copies of each channel."""
    base: SmearingSteps
    """The level whose links make the network's straight line, and carry its convolutions."""
    lines: SmearingLevels = ()
    """Levels whose whole lines are inputs."""
    staples: Annotated[tuple[Depth, ...], AfterValidator(sort_unique)] = ()
    """Depths at which the base level's line, moved to each side, is an input."""
    links: SmearingLevels = ()
    """Levels whose links from a site, relative to the base level's, enter the trunk."""
    clovers: SmearingLevels = ()
    """Levels whose clover leaves, the plaquettes around a site, each enter the trunk."""
    trunk: tuple[Layer, ...] = Field(min_length=1, max_length=64, fail_fast=True)
    """Layers on the fields of one site, which all separations share. The first is linear."""
    staple_weight: StapleWeight = 0.4
    """w in U ← project(U + w · sum of spatial staples)."""

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if self.base in self.lines + self.links:
            raise ValueError(f"the base level {self.base} is always an input: leave it out of `lines` and `links`")
        if not self.links + self.clovers:
            raise ValueError("name at least one level in `links` or `clovers`")
        if self.trunk[0].kind != "linear":
            raise ValueError(f"the first layer of the `trunk` must be linear, not {self.trunk[0].kind}")
        return self


def locate_blocks(outputs: Mapping[str | None, int]) -> dict[str | None, slice]:
    """Return the rows and columns in C_ij of each channel, given its number of operators in `outputs`."""
    stops = accumulate(outputs.values())
    return {channel: slice(stop - count, stop) for (channel, count), stop in zip(outputs.items(), stops, strict=True)}


class LinesSpec(Schema):
    """A network for each separation r, or with universal inputs one for all. A classical operator has no layers."""

    kind: Literal["lines"] = "lines"
    """Selects a Wilson-line interpolator."""
    group: Group | None = None
    """The gauge group. A network requires it; a classical operator without it applies to both groups."""
    beta: Beta | None = None
    """The Wilson action's coupling in training, or None for an unknown action. With any other action the
    energies are still the true ones, and their plateau comes later."""
    dims: Dims | None = None
    """The extents of the training lattice. A network applies to any lattice with as many dimensions."""
    separations: Separations | None = None
    """The values of r, in lattice spacings. Classical operators and universal inputs need none, and serve every r."""
    weights: Literal["real", "complex"] = "real"
    """The number type of the weights. With real weights Im C is pure noise, and is not measured."""
    inputs: (
        ApeLines | CoulombLines | GluelumpLoops | PlaquetteInputs | SmearedInputs | UniversalInputs | GluelumpInputs
    ) = Field(discriminator="kind")
    """The first layer of the network, or the classical operator."""
    layers: tuple[Layer, ...] = Field(default=(), max_length=64, fail_fast=True)
    """The layers after `inputs`, in order. The outputs of the last are the operators."""
    states: Width = 1
    """The number of reported levels in each channel. A plain number counts those of Sigma_g+. With universal inputs,
    every other selected channel has one."""

    @property
    def classical(self) -> bool:
        return isinstance(self.inputs, ApeLines | CoulombLines | GluelumpLoops)

    @property
    def has_adjoint_source(self) -> bool:
        """Whether the operators are those of gluelumps, whose only separation is 0."""
        return isinstance(self.inputs, GluelumpLoops | GluelumpInputs)

    @property
    def has_off_axis_head(self) -> bool:
        return isinstance(self.inputs, UniversalInputs) and self.inputs.off_axis_factors is not None

    @property
    def selected_channels(self) -> tuple[str, ...] | None:
        """The channels that are measured, or None if the model always measures all that it has."""
        if isinstance(self.inputs, GluelumpLoops | GluelumpInputs | UniversalInputs):
            return self.inputs.channels
        return None

    @property
    def width(self) -> OutputWidth:
        """The width of the outputs. With universal inputs it has only the selected channels."""
        width = self.layers[-1].width if self.layers else self.inputs.width
        if not self.universal or isinstance(width, int):
            return width
        return {channel: count for channel, count in width.items() if channel in self.universal.channels}

    @property
    def universal(self) -> UniversalInputs | GluelumpInputs | None:
        """The inputs, if they serve a range of spacings and every r."""
        return self.inputs if isinstance(self.inputs, UniversalInputs | GluelumpInputs) else None

    @property
    def is_calibratable(self) -> bool:
        """Whether the operators adapt to the lattice spacing."""
        return bool(self.universal or (isinstance(self.inputs, ApeLines | GluelumpLoops) and self.inputs.spacing))

    @property
    def calibration(self) -> Calibration | None:
        return self.inputs.calibration if isinstance(self.inputs, ApeLines | GluelumpLoops | TrunkInputs) else None

    def replace_inputs(self, **changes: object) -> Self:
        """Return a copy in which these keys of the inputs are replaced."""
        return self.model_copy(update={"inputs": self.inputs.model_copy(update=changes)})

    @property
    def available_channels(self) -> list[str | None]:
        """The channels that the network has operators for, whether or not they are selected."""
        if isinstance(self.inputs, GluelumpLoops):
            return list(GLUELUMP_CHANNELS)
        if isinstance(self.inputs, GluelumpInputs):
            return list(self.inputs.available_width)
        return list(get_copy_counts(self.layers[-1].width if self.layers else self.inputs.width))

    @property
    def dimension_count(self) -> int | None:
        """The number of dimensions of the lattices that the model applies to, or None for any."""
        return 4 if self.universal or self.has_adjoint_source else len(self.dims or ()) or None

    @property
    def training_lattices(self) -> tuple[tuple[int, ...], ...]:
        """The extents of each lattice that the model is trained on."""
        return (self.dims,) if self.dims else ()

    @property
    def trunk(self) -> tuple[Layer, ...]:
        return self.inputs.trunk if isinstance(self.inputs, SmearedInputs) else ()

    @property
    def outputs(self) -> dict[str | None, int]:
        """The number of operators in each channel. The two components of a doublet count as one."""
        return get_copy_counts(self.width)

    def get_outputs(self, separations: Iterable[Separation]) -> dict[str | None, int]:
        """Return `outputs`, followed by the second component of Πu if one of `separations` splits that."""
        outputs = self.outputs
        if "Pi_u" in outputs and any(SPLIT_CHANNEL in (get_off_axis_irreps(r) or ()) for r in separations):
            return outputs | {SPLIT_CHANNEL: outputs["Pi_u"]}
        return outputs

    @property
    def operators(self) -> int:
        return sum(self.outputs.values())

    @property
    def blocks(self) -> dict[str | None, slice]:
        """Each channel's rows and columns in C_ij, which is zero between channels."""
        return locate_blocks(self.outputs)

    @property
    def levels(self) -> dict[str | None, int]:
        """The number of reported levels in each channel."""
        states = get_copy_counts(self.states)
        if isinstance(self.states, int) and None not in self.outputs:
            states = {GROUND_CHANNEL: self.states}
        return {channel: states.get(channel, 1) for channel in self.outputs} if self.selected_channels else states

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.classical and (self.layers or self.weights == "complex"):
            raise ValueError(f"`{self.inputs.kind}` inputs have no weights and take no layers; `smeared` inputs do")
        if self.universal:
            self._check_universal(self.universal)
        required_keys = ("group",) if self.universal else ("group", "dims", "separations")
        missing_keys = [key for key in required_keys if getattr(self, key) is None]
        if missing_keys and not self.classical:
            raise ValueError(f"a network needs {', '.join(missing_keys)}")
        widths: list[OutputWidth] = [self.inputs.width]
        widths += [width for layer in self.trunk + self.layers for width in (layer.width, layer.factors) if width]
        if len({isinstance(width, int) for width in widths}) > 1:
            raise ValueError("either all widths name their channels, which needs `smeared` inputs, or none does")
        if None not in self.outputs and not self.classical and (self.weights == "complex" or self.dimension_count != 4):
            raise ValueError("a network with channels has real weights, in four dimensions")
        for channel, state_count in self.levels.items():
            operator_count = self.outputs.get(channel, 0)
            if state_count > operator_count:
                qualifier = ""
                if channel:
                    qualifier = f" in {channel}"
                elif not operator_count:
                    qualifier = " without quantum numbers"
                raise ValueError(
                    f"{state_count} states{qualifier} need as many operators, but the last width is {operator_count}"
                )
        return self

    def _check_universal(self, inputs: UniversalInputs | GluelumpInputs) -> None:
        if stated_keys := [key for key in ("beta", "dims", "separations") if getattr(self, key) is not None]:
            raise ValueError(
                f"universal inputs serve every coupling, lattice and r, so they take no `{stated_keys[0]}`"
            )
        if isinstance(inputs, GluelumpInputs):
            if self.layers:
                raise ValueError("a network for gluelumps has its layers in `inputs.head`, and takes no `layers`")
        elif [(layer.kind, layer.factors is None) for layer in self.layers] != [("bilinear", False)]:
            raise ValueError("universal inputs are followed by exactly one layer, which is bilinear and has `factors`")
        if self.has_off_axis_head and GROUND_CHANNEL not in self.available_channels:
            raise ValueError(f"`off_axis_factors` needs {GROUND_CHANNEL} in the last layer")
        if missing := [channel for channel in inputs.channels if channel not in self.available_channels]:
            raise ValueError(f"`channels` names {missing[0]}, which the last layer lacks")
