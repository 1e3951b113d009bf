"""The command that ranks models on a user's files."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from wilsonzoo.cli.analysis import Cut
from wilsonzoo.cli.layout import add_layout_options
from wilsonzoo.cli.options import AsJson, Device, Files, WilsonBeta, parse_separations
from wilsonzoo.cli.terminal import display_progress, print_json, print_message, print_table

if TYPE_CHECKING:
    from wilsonzoo.evaluation.comparison import MassComparison
    from wilsonzoo.evaluation.recommendation import Recommendation
    from wilsonzoo.schemas.layout import FileLayout

app = Typer()


@app.command()
@add_layout_options
def recommend(
    layout: "FileLayout",
    files: Files,
    models: Annotated[list[str] | None, Option("--model", help="An additional model to rank. May be repeated.")] = None,
    r: Annotated[str | None, Option("--r", help="Separations, as 3,5. Default: L/8 and L/4.")] = None,
    count: Annotated[
        int | None, Option("--count", "-n", min=1, help="How many files to measure. Default: 4 to 30, by their size.")
    ] = None,
    wilson_beta: WilsonBeta = None,
    cut: Cut = None,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Rank the models on a few of your configurations, and print the command that applies the best."""
    from wilsonzoo.evaluation.recommendation import recommend

    with display_progress() as progress:
        result = recommend(
            files,
            models=models or (),
            r=parse_separations(r),
            count=count,
            wilson_beta=wilson_beta,
            cut=cut,
            layout=layout,
            device=device,
            progress=progress,
        )
    apply_options = {
        "wilson_beta": wilson_beta,
        "cut": cut,
        "device": None if device == "cpu" else device,
        **dict(layout),
        "dims": ",".join(map(str, layout.dims)) if layout.dims else None,
    }
    command = _format_apply_command(result.ranks[0].model, files, apply_options)
    if as_json:
        ranks = [{"model": rank.model, **rank.standing._asdict(), "seconds": rank.seconds} for rank in result.ranks]
        print_json({**vars(result), "ranks": ranks, "command": command})
        return
    _print_ranking(result)
    print_message("")
    if result.format == "openqcd":
        print_message("Add `--weights FILE` with the reweighting factors, or `--weights none`, to this command:")
    print_message(command)


def _format_apply_command(model: str, files: Sequence[Path], options: Mapping[str, object]) -> str:
    """Return the shell command that applies `model` to `files`, with those of `options` that are not None."""
    arguments = ["wilsonzoo", "apply", model, *map(str, files), "-o", f"run-{Path(model).name}"]
    for name, value in options.items():
        if value is not None:
            arguments += [f"--{name.replace('_', '-')}", str(value)]
    return shlex.join(arguments)


def _print_ranking(result: "Recommendation") -> None:
    from wilsonzoo.evaluation.pairing import REFERENCE_OPERATOR

    header = "model", f"m_corr({result.t0})", f"minus {REFERENCE_OPERATOR}", "seconds for one"
    rows = []
    for model, comparison, seconds in result.ranks:
        difference = "" if model == REFERENCE_OPERATOR else _format_difference(comparison)
        rows.append((model, comparison.mass or "no signal", difference, f"{seconds:.2g}"))
    settings = f"{result.configurations} configurations, r = {' and '.join(map(str, result.separations))}"
    if result.cut:
        settings += f", {result.cut} slices cut at each end"
    print_table(header, rows, f"{settings}. m_corr is the bias-corrected m_eff; lower is better.")


def _format_difference(comparison: "MassComparison") -> str:
    if comparison.difference is None:
        return "-"
    return str(comparison.difference) if comparison.significant else f"{comparison.difference}, not significant"
