"""The command that analyses a run, and its options, which `apply` shares."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

from typer import Argument, Option, Typer

from wilsonzoo.cli.options import AsJson, parse_separations
from wilsonzoo.cli.terminal import print_json, print_message
from wilsonzoo.errors import InputError

if TYPE_CHECKING:
    from wilsonzoo.analysis import Spectrum
    from wilsonzoo.analysis.run_data import AnalysisOptions
    from wilsonzoo.results.analyze import Result
    from wilsonzoo.runs.run import Run

app = Typer()

T0 = Annotated[
    int | None,
    Option(min=0, help="The GEVP's reference time. Default: 0 for the Wilson action without HYP, otherwise 1."),
]
Blocks = Annotated[
    int | None, Option(min=2, help="Jackknife blocks. Default: 30, or as few as 10 if the autocorrelation is long.")
]
Cut = Annotated[
    int | None, Option(min=1, help="Slices dropped at each boundary in time. Default: until the profile is flat.")
]
WeightsFiles = Annotated[
    list[str] | None,
    Option(
        metavar="FILE|none",
        help="Reweighting factors, which the run keeps. Needed for openQCD files. Repeatable: one file per replica.",
    ),
]
Anisotropy = Annotated[
    float | None, Option(metavar="XI", help="a_s/a_t of an anisotropic ensemble, which the run keeps. Needed for r0.")
]
Action = Annotated[
    str | None, Option(help="The gauge action for tree-level distances: wilson, symanzik, iwasaki. The run keeps it.")
]
FitRange = Annotated[
    str | None, Option(metavar="A-B", help="The r of the Cornell fit for r0, r1 and σ. Default: a range around each.")
]
Skip = Annotated[int | None, Option(metavar="N", min=0, help="Drop the first N configurations of each stream.")]
Exclude = Annotated[
    list[str] | None, Option(metavar="NAME", help="Drop the configuration with this file name or pattern. Repeatable.")
]
Window = Annotated[
    list[str] | None,
    Option(help="Fit a constant to m_eff: 3-7 for all levels, or 5:3-7, Pi_u:1-3, 5/Pi_u/0:2-4. Repeatable."),
]
FitOption = Annotated[
    Literal["spectral", "aic"] | None,
    Option(help="Default: spectral, with excited states. aic averages constant fits, for comparison with the paper."),
]
Export = Annotated[
    list[Path] | None,
    Option(help="A .csv, .h5, .npz (jackknife), .json.gz (pyerrors), or .png or .pdf (stability plot). Repeatable."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Let `--export` replace files.")]
Hybrids = Annotated[
    Path | None, Option(metavar="RUN", help="For gluelumps: plot them with the hybrid potentials of this run.")
]
Details = Annotated[bool, Option("--details", help="Also print all windows, overlaps and the correlation across r.")]


@app.command()
def analyze(
    run: Annotated[Path, Argument(help="A directory made by `apply`.")],
    t0: T0 = None,
    blocks: Blocks = None,
    window: Window = None,
    fit: FitOption = None,
    cut: Cut = None,
    weights: WeightsFiles = None,
    anisotropy: Anisotropy = None,
    action: Action = None,
    fit_range: FitRange = None,
    skip: Skip = None,
    exclude: Exclude = None,
    export: Export = None,
    overwrite: Overwrite = False,
    hybrids: Hybrids = None,
    details: Details = False,
    as_json: AsJson = False,
) -> None:
    """Give the energies or loops of a run, and save them with plots in its directory."""
    from wilsonzoo.analysis.run_data import AnalysisOptions
    from wilsonzoo.ensembles.selection import Selection
    from wilsonzoo.results.analyze import create_view
    from wilsonzoo.runs.run import Run

    view = create_view(
        Run.open(run), weights=weights or None, anisotropy=anisotropy, selection=Selection.parse(skip, exclude)
    ).replace_action(action and action.lower())
    options = AnalysisOptions(
        t0=t0,
        blocks=blocks,
        window=parse_windows(window) if window else None,
        fit=fit,
        cut=cut,
        fit_range=parse_fit_range(fit_range),
    )
    hybrid_run = hybrids and Run.open(hybrids)
    if hybrid_run:
        from wilsonzoo.results.gluelumps import check_hybrid_run, save_hybrid_plot

        check_hybrid_run(view, hybrid_run)
    result = report_result(
        view, options, as_json=as_json, export_paths=export or (), overwrite=overwrite, details=details
    )
    if hybrid_run:
        print_message(f"Saved {save_hybrid_plot(cast('Spectrum', result), hybrid_run, run)}", stderr=as_json)


@app.command()
def figures(
    runs: Annotated[list[Path], Argument(help="Runs of lines. Each separation comes from the first that has it.")],
    out: Annotated[Path, Option("--out", "-o", help="The directory for the figures.")] = Path("figures"),
    r: Annotated[str, Option("--r", help="The separations of figure 2. The first is that of figure 1.")] = "3,7",
    format: Annotated[str, Option(help="png, pdf or svg.")] = "png",
    overwrite: Annotated[bool, Option("--overwrite", help="Replace figures that exist.")] = False,
) -> None:
    """Draw the interpolator paper's figures: the training history, effective masses, and energies and gaps."""
    from wilsonzoo.workflows.figures import write_paper_figures

    paths = write_paper_figures(runs, out, r=parse_separations(r) or (), format=format.lower(), overwrite=overwrite)
    print_message("Saved " + ", ".join(map(str, paths)))


def report_result(
    run: "Run",
    options: "AnalysisOptions",
    *,
    as_json: bool,
    export_paths: Sequence[Path] = (),
    overwrite: bool = False,
    details: bool = False,
) -> "Result":
    """Analyse `run` with `options`, print the result, and save it with its plots and the exports `export_paths`."""
    from wilsonzoo.cli.tables import print_result
    from wilsonzoo.lines.analysis import CutTooDeepError
    from wilsonzoo.results.analyze import compute_result
    from wilsonzoo.results.export import check_export, export

    try:
        result = compute_result(run, options)
    except CutTooDeepError as error:
        from wilsonzoo.results.report import save_rejected_profile

        raise InputError(f"{error} (see {save_rejected_profile(run, error)})") from None
    for path in export_paths:
        check_export(result, path, overwrite=overwrite)
    exported = [file for path in export_paths for file in export(result, path, overwrite=overwrite)]
    run.save_settings()
    if as_json:
        print_json(result.to_dict())
    else:
        print_result(result, details)
    from wilsonzoo.results.report import save_report  # Matplotlib loads after the result is printed.

    print_message("Saved " + ", ".join(map(str, [*save_report(run, result), *exported])), stderr=as_json)
    return result


def parse_fit_range(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,4})-(\d{1,4})", text.strip())):
        raise InputError(f"--fit-range {text!r}: write the first and last r as 3-8")
    return int(match[1]), int(match[2])


def parse_windows(texts: Iterable[str]) -> dict[object, tuple[int, int]]:
    """Return the `window` mapping of `analyze`. Each of `texts` may have r, a channel and n before a colon."""
    windows: dict[object, tuple[int, int]] = {}
    for text in texts:
        match = re.fullmatch(r"(?:(.+):)?(\d{1,4})(?:-|,|\.\.|…)(\d{1,4})", text.replace(" ", ""))
        if not match:
            raise InputError(f"--window {text!r}: write it as 3-7, as 5:3-7 for r = 5, or as 5/Pi_u/0:3-7 for a level")
        key = [int(part) if re.fullmatch(r"\d{1,4}", part) else part or None for part in (match[1] or "").split("/")]
        windows[tuple(key) if len(key) > 1 else key[0]] = (int(match[2]), int(match[3]))
    return windows
