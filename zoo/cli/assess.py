"""The command that measures a model's quality for its config and card."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option, Typer

from wilsonzoo.cli.analysis import Blocks, WeightsFiles
from wilsonzoo.cli.catalog import show
from wilsonzoo.cli.layout import add_layout_options
from wilsonzoo.cli.options import (
    AsJson,
    Device,
    Loops,
    Model,
    Separations,
    WilsonBeta,
    parse_separations,
    split_extents,
)
from wilsonzoo.cli.terminal import display_progress
from wilsonzoo.errors import InputError

if TYPE_CHECKING:
    from wilsonzoo.schemas.chain import ChainSpec
    from wilsonzoo.schemas.layout import FileLayout
    from wilsonzoo.schemas.lines import TemporalLinks

app = Typer()

_CHAIN_PANEL = "A Markov chain in place of files"


@app.command()
@add_layout_options
def assess(
    layout: "FileLayout",
    model: Model,
    files: Annotated[list[Path] | None, Argument(help="Gauge files, directories of them, or glob patterns.")] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="A directory for the runs, to resume or share them.")
    ] = None,
    chain: Annotated[
        str | None,
        Option(help="The chain's extents. Group and β default to the model's.", rich_help_panel=_CHAIN_PANEL),
    ] = None,
    count: Annotated[
        int | None, Option("--count", "-n", min=1, help="How many configurations.", rich_help_panel=_CHAIN_PANEL)
    ] = None,
    seed: Annotated[int | None, Option(help="A seed not used in training.", rich_help_panel=_CHAIN_PANEL)] = None,
    thermalisation: Annotated[int | None, Option(help="As in `generate`.", rich_help_panel=_CHAIN_PANEL)] = None,
    separation: Annotated[int | None, Option(help="As in `generate`.", rich_help_panel=_CHAIN_PANEL)] = None,
    baselines_every: Annotated[
        int | None,
        Option(min=1, help="The baselines take one configuration in this many.", rich_help_panel=_CHAIN_PANEL),
    ] = None,
    runs: Annotated[Path | None, Option(help="Measure nothing, and use the runs of lines in this directory.")] = None,
    time: Annotated[bool, Option("--time", help="Only add this machine's timings to earlier assessments.")] = False,
    baselines: Annotated[
        str | None, Option(help="The classical operators to compare with. Default: ape,coulomb,straight.")
    ] = None,
    wilson_beta: WilsonBeta = None,
    weights: WeightsFiles = None,
    r: Separations = None,
    channels: Annotated[str | None, Option(help="As in `apply`.")] = None,
    t_max: Annotated[int | None, Option(help="As in `apply`.")] = None,
    temporal_links: Annotated[str | None, Option(help="Default: multihit for the Wilson action, else thin.")] = None,
    loops: Loops = None,
    blocks: Blocks = None,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Measure a model against the classical methods on fields not trained on, and record that in its card."""
    if len([source for source in (files, chain, runs, time) if source]) != 1:
        raise InputError("give either files, or --chain, or --runs, or --time")
    sampling = {"seed": seed, "thermalisation": thermalisation, "separation": separation}
    measurement_values = {
        "out": out,
        "count": count,
        "weights": weights or None,
        "r": r,
        "channels": channels,
        "t_max": t_max,
        "temporal_links": temporal_links,
        "loops": loops,
        "baselines_every": baselines_every,
        "baselines": baselines,
    }
    if files:
        _check_unset(sampling, "files")
    elif runs:
        _check_unset({**sampling, **measurement_values, "wilson_beta": wilson_beta}, "--runs")
    elif time:
        _check_unset({**sampling, **measurement_values, "blocks": blocks}, "--time")
    from wilsonzoo.workflows.assess import add_timing, assess, assess_runs

    with display_progress() as progress:
        if runs:
            assess_runs(model, runs, blocks=blocks)
        elif time:
            add_timing(model, wilson_beta=wilson_beta, device=device, progress=progress)
        else:
            assess(
                model,
                _build_chain_spec(model, chain, layout.group, wilson_beta, sampling) if chain else files or [],
                out,
                count=count,
                baselines=baselines.replace(" ", "").split(",") if baselines else None,
                baselines_every=baselines_every,
                wilson_beta=wilson_beta,
                weights=weights or None,
                layout=layout,
                r=parse_separations(r),
                channels=channels,
                t_max=t_max,
                temporal_links=cast("TemporalLinks", temporal_links.lower()) if temporal_links else None,
                loops=loops,
                blocks=blocks,
                device=device,
                progress=progress,
            )
    show(model, as_json)


def _check_unset(values: Mapping[str, object], mode: str) -> None:
    """Raise `InputError` for the first option in `values` that is not None, since `mode` would ignore it."""
    for name, value in values.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} cannot be combined with {mode}")


def _build_chain_spec(
    model: str, dims: str, group: str | None, beta: float | None, sampling: Mapping[str, int | None]
) -> "ChainSpec":
    """Return the Markov chain on the lattice `dims`. `group` and `beta` default to those of `model`."""
    from wilsonzoo.schemas.chain import ChainSpec
    from wilsonzoo.store.model_directory import find_config

    spec = find_config(model).spec
    fields = {"group": group or spec.group, "dims": split_extents(dims), "beta": beta or spec.beta, **sampling}
    for key, option in (("group", "--group"), ("beta", "--wilson-beta")):
        if fields[key] is None:
            raise InputError(f"--chain needs {option}, since {model} does not fix it")
    return ChainSpec.parse({name: value for name, value in fields.items() if value is not None}, "--chain")
