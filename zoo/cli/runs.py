"""The commands that measure: `demo` and `apply`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Option, Typer

from wilsonzoo.cli.analysis import T0, Action, Anisotropy, Blocks, Cut, WeightsFiles, report_result
from wilsonzoo.cli.layout import add_layout_options
from wilsonzoo.cli.options import AsJson, Device, Files, Loops, Model, WilsonBeta, parse_vector_separations
from wilsonzoo.cli.terminal import display_progress, print_json, print_message
from wilsonzoo.runtime.distributed import resolve_rank_device

if TYPE_CHECKING:
    from wilsonzoo.runs.run import Run
    from wilsonzoo.schemas.chain import GaugeAction
    from wilsonzoo.schemas.layout import FileLayout
    from wilsonzoo.schemas.lines import TemporalLinks
    from wilsonzoo.schemas.run import TimeAxes

app = Typer()


@app.command()
def demo(
    out: Annotated[Path, Option("--out", "-o", help="The output directory.")] = Path("wilsonzoo-demo"),
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Make a small ensemble, and compare the pretrained model with the classical operators on it."""
    from wilsonzoo.cli.tables import print_comparison
    from wilsonzoo.methods import MASS_PLOT, POTENTIAL_PLOT
    from wilsonzoo.workflows.demo import DEMO_CHAIN, DEMO_CONFIGURATION_COUNT, run_demo

    with display_progress() as progress:
        spectra = run_demo(out, device=device, progress=progress)
    if as_json:
        print_json({name: result.to_dict() for name, result in spectra.items()})
    else:
        lattice = "×".join(map(str, DEMO_CHAIN.dims))
        theory = f"{DEMO_CHAIN.group}, β = {DEMO_CHAIN.beta}"
        print_message(f"{theory}, {lattice}, {DEMO_CONFIGURATION_COUNT} configurations")
        print_message("")
        print_comparison(spectra)
        print_message(f"Plots: {out / MASS_PLOT}, {out / POTENTIAL_PLOT}")


@app.command()
@add_layout_options
def apply(
    layout: "FileLayout",
    model: Model,
    files: Files,
    out: Annotated[Path, Option("--out", "-o", help="The run's directory. The same command resumes or extends it.")],
    wilson_beta: WilsonBeta = None,
    anisotropy: Anisotropy = None,
    action: Action = None,
    weights: WeightsFiles = None,
    r: Annotated[
        str | None, Option("--r", help="Separations, as 3,5 or 1-6, and vectors as 2:2:1. Default: all on an axis.")
    ] = None,
    r_max: Annotated[float | None, Option(help="The largest length of the default separations.")] = None,
    off_axis: Annotated[
        bool, Option("--off-axis", help="Add the multiples of 1:1:0, 1:1:1 and 2:1:0 to the default separations.")
    ] = False,
    channels: Annotated[
        str | None,
        Option(help="`all`, or names. Default: Sigma_g+,Pi_u,Sigma_u-,Delta_g, or for gluelumps T1+-,T1--,T2--."),
    ] = None,
    spacing: Annotated[
        float | None,
        Option(metavar="FM", help="The lattice spacing, for a universal model and `ape`. Default: from the links."),
    ] = None,
    t_max: Annotated[
        int | None, Option(help="The longest time of a loop. Default: half the time extent, at most 16 a_s.")
    ] = None,
    time_axes: Annotated[
        str | None, Option(help="`all` takes each axis as time: smaller errors, at four times the work. Default: t.")
    ] = None,
    temporal_links: Annotated[
        str | None, Option(help="Static links: thin (default), multihit, hyp1 or hyp2. HYP shifts all energies.")
    ] = None,
    multilevel: Annotated[
        int | None, Option(min=1, help="Sub-updates of the multilevel algorithm on the temporal lines.")
    ] = None,
    slab: Annotated[int | None, Option(min=1, help="Time slices in each slab of the multilevel algorithm.")] = None,
    memory: Annotated[
        float | None,
        Option(metavar="GB", help="Memory for intermediate fields. More is faster on large lattices. Default: 1.3."),
    ] = None,
    loops: Loops = None,
    stride: Annotated[
        int | None, Option(min=1, help="Spacing of the loop origins. Default: at most 2²⁴ plaquettes per loop.")
    ] = None,
    frames: Annotated[int | None, Option(help="Colour frames averaged at each loop origin. Default: 1.")] = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Measure every N-th file from the I-th on, for I = 0 … N − 1.")
    ] = None,
    device: Device = "cpu",
    t0: T0 = None,
    blocks: Blocks = None,
    cut: Cut = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model on configurations, then analyse the run. Under torchrun the ranks share the files."""
    requested_separations = parse_vector_separations(r)
    from wilsonzoo.analysis.run_data import AnalysisOptions
    from wilsonzoo.ensembles.discovery import list_gauge_files
    from wilsonzoo.ensembles.sharding import Shard
    from wilsonzoo.runs.apply import apply
    from wilsonzoo.runs.distributed import apply_on_all_ranks
    from wilsonzoo.store.loader import load

    requested_shard = Shard.parse(shard)
    loaded_model = load(model, resolve_rank_device(device))

    def apply_to_shard(subshard: Shard) -> "Run":
        return apply(
            loaded_model,
            files,
            out,
            wilson_beta=wilson_beta,
            anisotropy=anisotropy,
            action=cast("GaugeAction | None", action and action.lower()),
            weights=weights or None,
            layout=layout,
            r=requested_separations,
            r_max=r_max,
            off_axis=off_axis,
            channels=channels,
            spacing=spacing,
            time_axes=cast("TimeAxes | None", time_axes and time_axes.lower()),
            t_max=t_max,
            temporal_links=cast("TemporalLinks | None", temporal_links and temporal_links.lower()),
            multilevel=multilevel,
            slab=slab,
            memory=memory,
            loops=loops,
            stride=stride,
            frames=frames,
            shard=subshard,
            progress=progress,
        )

    with display_progress() as progress:
        run = apply_on_all_ranks(apply_to_shard, requested_shard)
    if run is None:
        return
    missing = run.find_unmeasured_files(list_gauge_files(files).paths) if requested_shard.shard_count > 1 else []
    if not missing:
        report_result(run, AnalysisOptions(t0=t0, blocks=blocks, cut=cut), as_json=as_json)
    elif as_json:
        print_json({"missing": [str(file) for file in missing]})
    else:
        print_message(
            f"Shard {requested_shard.number}/{requested_shard.shard_count} has ended. There is no analysis yet."
        )
