"""Commands that browse models."""

import atexit
import gc
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from wilsonzoo.cli.options import AsJson, Model, parse_separations, split_extents
from wilsonzoo.cli.terminal import TerminalFormat, print_json, print_message, print_table
from wilsonzoo.errors import InputError

if TYPE_CHECKING:
    from wilsonzoo.schemas.model import ModelConfig

app = Typer()


@app.command("list")
def list_models(
    words: Annotated[list[str] | None, Argument(help="Words that the name, description or loops must contain.")] = None,
    kind: Annotated[str | None, Option(help="lines or shifts.")] = None,
    group: Annotated[str | None, Option(help="su2 or su3.")] = None,
    beta: Annotated[float | None, Option(help="The coupling trained at.")] = None,
    r: Annotated[str | None, Option("--r", help="Separations or sides of loops that it must have, as 3,5.")] = None,
    loop: Annotated[str | None, Option(help="A loop that it must have, as 4x6.")] = None,
    spacing: Annotated[
        float | None, Option(metavar="FM", help="Rank the interpolators for your lattice spacing, best first.")
    ] = None,
    action: Annotated[
        str | None, Option(help="With --spacing: wilson (pure gauge, the default), or other (dynamical or improved).")
    ] = None,
    dims: Annotated[
        str | None, Option(help="With --spacing: estimate the time and memory on a lattice x,y,z,t.")
    ] = None,
    hub: Annotated[bool, Option("--hub", help="List the models published on the Hub instead.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the bundled models, or rank them for your ensemble."""
    from wilsonzoo.cards.summary import COLUMNS, ModelFilter, build_catalogue_row, build_summary
    from wilsonzoo.schemas.base import format_suggestion
    from wilsonzoo.store.model_directory import find_config, list_bundled_models

    criteria = {"words": " ".join(words or ()), "kind": kind, "group": group, "beta": beta, "loop": loop}
    model_filter = ModelFilter.parse(criteria | {"r": parse_separations(r) or ()}, "list")
    if spacing is None and (action or dims):
        raise InputError("--action and --dims describe the ensemble of a ranking: add --spacing FM")
    if spacing is not None and (kind == "shifts" or loop):
        raise InputError("--spacing ranks interpolators, so it takes neither --kind shifts nor --loop")
    if hub:
        from wilsonzoo.workflows.sharing import list_published_models

        configs = list_published_models()
    else:
        configs = {name: find_config(name) for name in list_bundled_models()}
    matches = [(name, config) for name, config in configs.items() if model_filter.matches_model(name, config)]
    if spacing is not None:
        ensemble = {"spacing": spacing, "group": group, "action": action, "dims": dims and split_extents(dims)}
        _print_ranking(
            dict(matches), configs, {key: value for key, value in ensemble.items() if value is not None}, as_json
        )
    elif as_json:
        print_json([build_summary(name, config) for name, config in matches])
    elif matches:
        print_table(COLUMNS, [build_catalogue_row(name, config) for name, config in matches])
    elif configs:
        print_message(f"No model matches; {format_suggestion(model_filter.words, list(configs))}", stderr=True)
    else:
        print_message("No model matches.", stderr=True)


def _print_ranking(
    matches: "Mapping[str, ModelConfig]",
    catalogue: "Mapping[str, ModelConfig]",
    options: Mapping[str, object],
    as_json: bool,
) -> None:
    """Rank `matches` for the `Ensemble` that `options` describe. `catalogue` has the timings of `ape`."""
    from wilsonzoo.cards import ranking
    from wilsonzoo.cards.summary import build_summary
    from wilsonzoo.store.model_directory import find_config

    ensemble = ranking.Ensemble.parse(options, "list")
    catalogue = {ranking.BASELINE: find_config(ranking.BASELINE), **catalogue}
    candidates = ranking.rank_models(matches, ensemble)
    header: tuple[str, ...] = ranking.RANKING_COLUMNS
    legend = ranking.RANKING_LEGEND
    rows = [candidate.format_cells() for candidate in candidates]
    entries = [build_summary(item.name, catalogue[item.name]) | item.to_dict() for item in candidates]
    if ensemble.dims:
        from wilsonzoo.workflows.site import costs  # The memory planner imports torch.

        header += costs.COST_COLUMNS
        legend += f" {costs.describe_estimates(catalogue)}"
        for candidate, row, entry in zip(candidates, rows, entries, strict=True):
            estimator = costs.create_estimator(candidate.name, catalogue, ensemble.spacing)
            cost = estimator.estimate_cost(ensemble.dims) if estimator else None
            row.extend(costs.format_cost_cells(cost))
            entry["estimate"] = cost._asdict() if cost else None
    if as_json:
        print_json(entries)
        return
    print_table(header, rows)
    for line in (legend, "", ranking.explain_ranking(candidates, ensemble), f"    {candidates[0].command}"):
        print_message(line)
    if ensemble.action == "wilson":
        print_message(f"For less noise, add {ranking.WILSON_OPTIONS} B with your coupling.")


@app.command()
def show(
    model: Model,
    as_json: AsJson = False,
    bibtex: Annotated[bool, Option("--bibtex", help="Print only the BibTeX of the papers and of wilsonzoo.")] = False,
) -> None:
    """Describe a model: its gain, cost, limits and design."""
    from wilsonzoo.cards.citations import format_bibtex
    from wilsonzoo.cards.kinds import create_view
    from wilsonzoo.cards.render import render_card
    from wilsonzoo.store.model_directory import find_config

    atexit.register(_skip_shutdown_collection)
    if as_json and bibtex:
        raise InputError("--bibtex and --json are different formats: give one of them")
    config = find_config(model)
    if bibtex:
        from importlib.metadata import version

        print(format_bibtex(config, create_view(config).papers, version("wilsonzoo")))
    elif as_json:
        print_json(config.model_dump(mode="json"))
    else:
        print(render_card(config, model, TerminalFormat()), flush=True)


def _skip_shutdown_collection() -> None:
    """Skip the garbage collections at interpreter shutdown, which would take a tenth of the time of `show`.

    They still run if torch is loaded, as after `train`: triton's bindings report uncollected objects as leaks.
    """
    if "torch" not in sys.modules:
        gc.freeze()
