"""The values that the card of a Wilson-line interpolator shows."""

from collections.abc import Sequence

from wilsonzoo.cards.citations import LINES_PAPERS, Paper
from wilsonzoo.cards.levels import AssessmentTables
from wilsonzoo.cards.view import SpecView
from wilsonzoo.schemas.channels import count_fields
from wilsonzoo.schemas.lines import LinesSpec
from wilsonzoo.schemas.quality import LinesQuality
from wilsonzoo.schemas.universal import count_cubic_fields

_INPUT_LABELS = {
    "ape": "APE operators",
    "coulomb": "Coulomb gauge",
    "gluelump-loops": "APE loops",
    "gluelump-network": "traceless operators",
    "plaquettes": "plaquette inputs",
    "smeared": "insertion",
    "universal": "insertion",
}


def list_layers(spec: LinesSpec) -> list[tuple[str, int]]:
    """Return the label and the number of output fields of each layer, in the order of evaluation."""
    widths = [
        *((f"shared {layer.kind}", layer.width) for layer in spec.trunk),
        (_INPUT_LABELS[spec.inputs.kind], spec.inputs.width),
        *((layer.kind, layer.width) for layer in spec.layers),
    ]
    cubic_layers = spec.universal.site_layers if spec.universal else ()
    return [
        *((f"shared {layer.kind}", count_cubic_fields(layer.width)) for layer in cubic_layers),
        *((label, count_fields(width)) for label, width in widths),
    ]


class LinesView(SpecView[LinesSpec]):
    template_name = "lines.md.jinja"

    @property
    def is_classical(self) -> bool:
        return self.spec.classical

    @property
    def is_reproduction(self) -> bool:
        return self.spec.inputs.kind == "plaquettes"

    @property
    def papers(self) -> tuple[Paper, ...]:
        return () if self.is_classical else LINES_PAPERS

    @property
    def separations(self) -> list[int] | None:
        return list(self.spec.separations) if self.spec.separations else None

    @property
    def spacing_range(self) -> tuple[float, float] | None:
        return self.spec.universal.spacings if self.spec.universal else None

    @property
    def layers(self) -> list[tuple[str, int]]:
        return list_layers(self.spec)

    def partition_assessments(
        self, assessments: Sequence[LinesQuality]
    ) -> tuple[list[AssessmentTables], list[AssessmentTables]]:
        """Return the assessments that the card shows in detail, and those that it summarises.

        The first are those at the training coupling, or all of them if there is none at that coupling.
        """
        detailed = []
        summarised = []
        for index, quality in enumerate(assessments):
            if self.spec.beta and quality.wilson_beta == self.spec.beta:
                detailed.append(AssessmentTables(quality, index))
            else:
                summarised.append(AssessmentTables(quality, index))
        return (detailed, summarised) if detailed else (summarised, [])


class UniversalView(LinesView):
    template_name = "universal.md.jinja"


class GluelumpView(LinesView):
    template_name = "gluelumps.md.jinja"

    @property
    def separations(self) -> list[int]:
        return [0]
