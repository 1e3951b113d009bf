"""The interface through which cards and the catalogue read the spec of any kind of model."""

from dataclasses import dataclass
from typing import ClassVar

from wilsonzoo.analysis.scale import compute_lattice_spacing
from wilsonzoo.cards.citations import Paper
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.schemas.shifts import ShiftsSpec


@dataclass(frozen=True)
class SpecView[Spec: LinesSpec | ShiftsSpec]:
    """Values derived from a spec. A subclass adds what its kind's template reads from the variable `view`."""

    template_name: ClassVar[str]
    spec: Spec

    @property
    def is_classical(self) -> bool:
        """Whether the model has no trained weights, and so suits any group and coupling."""
        return False

    @property
    def is_reproduction(self) -> bool:
        """Whether the model has the architecture of its method's paper, which the default models improve on."""
        return False

    @property
    def papers(self) -> tuple[Paper, ...]:
        """The papers that a user of the model should cite."""
        return ()

    @property
    def spacing_range(self) -> tuple[float, float] | None:
        """The smallest and the largest lattice spacing in fm, for a model that adapts to the spacing."""
        return None

    @property
    def separations(self) -> list[int] | None:
        """The supported values of r or side lengths of loops, or None if the model supports any."""
        return None

    @property
    def loop_sizes(self) -> list[tuple[int, int]]:
        """The supported loops (r, t), for a model of single Wilson loops."""
        return []

    @property
    def lattice_spacing(self) -> float | None:
        """The lattice spacing of the training ensemble in fm, to three decimals, or None if it is unknown."""
        spacing = compute_lattice_spacing(self.spec.group, len(self.spec.dims or ()), self.spec.beta)
        return None if spacing is None else round(spacing, 3)

    def supports_spacing(self, spacing: float) -> bool:
        """Return whether `spacing`, in fm, is within `spacing_range`. A model without one runs at any spacing."""
        return self.spacing_range is None or self.spacing_range[0] <= spacing <= self.spacing_range[1]

    def is_trained_for(self, beta: float) -> bool:
        """Return whether the model is made for the Wilson action at `beta`."""
        if self.spacing_range:
            spacing = compute_lattice_spacing(self.spec.group, 4, beta)
            return spacing is not None and self.supports_spacing(round(spacing, 3))
        return self.is_classical or beta == self.spec.beta
