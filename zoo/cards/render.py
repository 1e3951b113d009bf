"""Render a model's card from its config alone."""

import tomli_w

from wilsonzoo.analysis.scale import R0_IN_FM
from wilsonzoo.cards.citations import format_bibtex
from wilsonzoo.cards.document import MarkdownFormat, OutputFormat
from wilsonzoo.cards.kinds import create_view
from wilsonzoo.schemas.model import ModelConfig, Provenance

HUB_LIBRARY_NAME = "wilsonzoo"
"""The Hub tag by which published models are found."""

README_PREFIX = f"---\nlibrary_name: {HUB_LIBRARY_NAME}\n"
"""The prefix that distinguishes a generated card from a user's README.md."""


def render_readme(config: ModelConfig, identifier: str) -> str:
    """Return the README.md, with the Hub's metadata header, of the model that `load` finds under `identifier`."""
    header = f"{README_PREFIX}tags: [{HUB_LIBRARY_NAME}, lattice-gauge-theory, wilson-loops, {config.spec.kind}]\n"
    if config.license:
        header += f'license: "{config.license}"\n'
    return f"{header}---\n\n{render_card(config, identifier, MarkdownFormat())}"


def render_card(config: ModelConfig, identifier: str, output: OutputFormat) -> str:
    """Return the sections of the card in the format `output`. Its examples load the model as `identifier`."""
    from wilsonzoo.cards.environment import get_environment  # Commands that render no card skip importing Jinja.

    view = create_view(config)
    template = get_environment().get_template(view.template_name)
    text = template.render(
        output=output,
        config=config,
        spec=config.spec,
        view=view,
        identifier=identifier,
        bibtex=format_bibtex(config, view.papers),
        recipe=config.provenance and _format_recipe(config, config.provenance),
        r0_in_fm=R0_IN_FM,
    )
    return text.rstrip("\n") + "\n"


def _format_recipe(config: ModelConfig, provenance: Provenance) -> str:
    """Return the TOML recipe that trains the model. Paths of training files are not stored, so it has a placeholder."""
    data = provenance.model_dump(mode="json", include={"chain", "ensembles"}, exclude_none=True)
    recipe = {
        "name": config.name,
        "model": config.spec.model_dump(mode="json", exclude_none=True),
        "data": data or {"files": ["training-ensemble"]},
        "training": provenance.training.model_dump(mode="json", exclude_none=True),
    }
    return tomli_w.dumps(recipe)
