"""Commands that read and generate gauge files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from wilsonzoo.cli.layout import add_layout_options
from wilsonzoo.cli.options import AsJson, Device, WilsonBeta, split_extents
from wilsonzoo.cli.terminal import display_progress, print_json, print_message, print_table

if TYPE_CHECKING:
    from wilsonzoo.schemas.layout import FileLayout

app = Typer()

File = Annotated[Path, Argument(help="A gauge configuration.")]


@app.command()
@add_layout_options
def inspect(
    layout: "FileLayout",
    file: File,
    as_json: AsJson = False,
) -> None:
    """Check a gauge file, and print its metadata."""
    from wilsonzoo.workflows.inspect import inspect

    metadata = inspect(file, layout)
    if as_json:
        print_json(metadata)
    else:
        metadata["checksum"] = f"{metadata['checksum']}, verified" if metadata["checksum"] else "none in the file"
        metadata["wilson_beta"] = metadata["wilson_beta"] or "not stated"
        print_table(None, metadata.items())


@app.command()
@add_layout_options
def convert(
    layout: "FileLayout",
    file: File,
    out: Annotated[Path, Option("--out", "-o", help="The file to create. It must not exist.")],
    to: Annotated[str | None, Option(help="nersc or ildg. Default: ildg for *.ildg and *.lime, else nersc.")] = None,
    precision: Annotated[int | None, Option(help="32 or 64. Default: that of the file.")] = None,
    drop_row: Annotated[bool, Option("--drop-row", help="NERSC: leave out each link's last row.")] = False,
    wilson_beta: WilsonBeta = None,
) -> None:
    """Check a gauge file, and write it as NERSC or ILDG. By default the links stay the same, bit for bit."""
    from wilsonzoo.workflows.convert import convert

    field = convert(file, out, to=to, precision=precision, drop_row=drop_row, wilson_beta=wilson_beta, layout=layout)
    print_message(f"{out} holds {field.group} on {'x'.join(map(str, field.dims))} with plaquette {field.plaquette:.8f}")


@app.command()
def generate(
    dims: Annotated[str, Option(help="The extents x,y,z,t or x,y,t.")],
    beta: Annotated[float, Option(help="The coupling 2 Nc / g0². An improved action has c0 + 8 c1 = 1.")],
    count: Annotated[int, Option("--count", "-n", min=1, help="How many configurations the directory should contain.")],
    out: Annotated[Path, Option("--out", "-o", help="The directory for the NERSC files.")],
    group: Annotated[str, Option(help="su2 or su3.")] = "su3",
    action: Annotated[str, Option(help="wilson, symanzik (tree-level Lüscher-Weisz) or iwasaki.")] = "wilson",
    seed: Annotated[int, Option(help="Another seed gives an independent chain.")] = 1,
    thermalisation: Annotated[int | None, Option(help="Updates before the first configuration. Default: 200.")] = None,
    separation: Annotated[int | None, Option(help="Updates between configurations. Default: 10.")] = None,
    overrelaxation: Annotated[int | None, Option(help="Sweeps after an update's heat bath. Default: 4.")] = None,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Make a pure-gauge ensemble by heat bath and overrelaxation. The same command resumes or extends it."""
    from wilsonzoo.schemas.chain import ChainSpec
    from wilsonzoo.workflows.generate import generate

    theory_and_seed = {"group": group, "dims": split_extents(dims), "beta": beta, "action": action, "seed": seed}
    sampling = {"thermalisation": thermalisation, "separation": separation, "overrelaxation": overrelaxation}
    explicit_sampling = {key: value for key, value in sampling.items() if value is not None}
    spec = ChainSpec.parse(theory_and_seed | explicit_sampling, "generate")
    with display_progress() as progress:
        paths = generate(spec, count, out, device=device, progress=progress)
    if as_json:
        print_json({**spec.model_dump(), "action": spec.action, "files": [str(path) for path in paths]})
    else:
        print_message(f"{len(paths)} configurations are in {out}")
