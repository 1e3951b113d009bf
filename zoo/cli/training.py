"""The command that trains or fine-tunes a model."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from wilsonzoo.cli.analysis import Cut
from wilsonzoo.cli.catalog import show
from wilsonzoo.cli.layout import add_layout_options
from wilsonzoo.cli.options import AsJson, Device, Loops, Separations, WilsonBeta, parse_separations
from wilsonzoo.cli.terminal import display_progress, print_message
from wilsonzoo.errors import InputError
from wilsonzoo.runtime.distributed import get_process_rank

if TYPE_CHECKING:
    from wilsonzoo.schemas.layout import FileLayout

app = Typer()

_DEFAULT_TUNING_STEPS = 100


@app.command()
@add_layout_options
def train(
    layout: "FileLayout",
    paths: Annotated[
        list[Path], Argument(metavar="RECIPE | FILES...", help="A TOML recipe, or gauge files to tune on.")
    ],
    start: Annotated[str | None, Option("--from", help="The model to start from.")] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="The model's directory. Default: the recipe's name.")
    ] = None,
    r: Separations = None,
    loops: Loops = None,
    steps: Annotated[
        int | None, Option(min=1, help=f"Steps of a fine-tuning. Default: {_DEFAULT_TUNING_STEPS}.")
    ] = None,
    count: Annotated[
        int | None, Option("--count", "-n", min=1, help="How many files to tune on. Default: by the lattice's size.")
    ] = None,
    wilson_beta: WilsonBeta = None,
    cut: Cut = None,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Train a model from a recipe, or fine-tune one on your files. The same command resumes from the checkpoint."""
    tuning_options = {"r": r, "loops": loops, "steps": steps, "count": count, "wilson_beta": wilson_beta, "cut": cut}
    parent = None if paths[0].suffix.lower() == ".toml" else start
    if parent is None:
        _check_recipe_arguments(paths, {**tuning_options, **layout.model_dump()})
    elif out is None:
        raise InputError("give the new model's directory with `-o`")
    tuned_separations = parse_separations(r)
    from wilsonzoo.store.model_directory import find_model
    from wilsonzoo.trainers.loop import train
    from wilsonzoo.trainers.tuning import fine_tune

    with display_progress() as progress, warnings.catch_warnings(action="ignore" if get_process_rank() else None):
        if parent and out:
            directory = fine_tune(
                parent,
                paths,
                out,
                r=tuned_separations,
                loops=loops,
                steps=steps or _DEFAULT_TUNING_STEPS,
                count=count,
                wilson_beta=wilson_beta,
                cut=cut,
                layout=layout,
                device=device,
                progress=progress,
            )
        else:
            directory = train(paths[0], out, start=start, device=device, progress=progress)
    if get_process_rank():
        return
    if as_json:
        show(str(directory.absolute()), as_json)
        return
    print_message(f"The model is in {directory.absolute()}")
    if (provenance := find_model(directory.absolute()).config.provenance) and provenance.trained_on:
        print_message(f"`apply` will leave out the {len(provenance.trained_on)} configurations that it was trained on.")


def _check_recipe_arguments(paths: Sequence[Path], tuning_options: Mapping[str, object]) -> None:
    """Raise `InputError` unless `paths` is a single recipe and all `tuning_options` are None."""
    if len(paths) > 1:
        raise InputError(f"got {len(paths)} paths: give one recipe, or `--from MODEL` and the files to tune it on")
    for name, value in tuning_options.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} is for `--from MODEL FILES…`: a recipe states all it needs")
