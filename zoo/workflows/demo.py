"""Generate a small ensemble, and measure it with the pretrained model and the classical operators."""

from pathlib import Path

from wilsonzoo.analysis import Spectrum
from wilsonzoo.analysis.run_data import AnalysisOptions
from wilsonzoo.evaluation.pairing import compute_spectrum
from wilsonzoo.files import PathName, check_absent
from wilsonzoo.methods import MASS_PLOT, POTENTIAL_PLOT
from wilsonzoo.plots.spectrum import plot_effective_masses, plot_potential
from wilsonzoo.runs.apply import apply
from wilsonzoo.runtime.progress import Progress, ignore_progress
from wilsonzoo.schemas.chain import ChainSpec
from wilsonzoo.store.loader import load
from wilsonzoo.workflows.generate import generate

DEMO_CHAIN = ChainSpec(group="SU(3)", dims=(10, 10, 10, 16), beta=6.0, seed=1, thermalisation=80, separation=4)
DEMO_CONFIGURATION_COUNT = 15
SEPARATIONS = range(1, 6)
T_MAX = 6
MODELS = ("straight", "ape", "lines-su3")


def run_demo(out: PathName, *, device: str = "cpu", progress: Progress = ignore_progress) -> dict[str, Spectrum]:
    """Return each model's spectrum. The ensemble, a run for each model and two comparison plots go into `out`."""
    directory = Path(out)
    models = {name: load(name, device) for name in MODELS}
    # An earlier demo writes its runs before its plots, so plots without those runs are the user's.
    if not all((directory / name).is_dir() for name in MODELS):
        check_absent(directory / MASS_PLOT)
        check_absent(directory / POTENTIAL_PLOT)
    files = generate(DEMO_CHAIN, DEMO_CONFIGURATION_COUNT, directory / "ensemble", progress=progress)
    runs = {
        name: apply(model, files, directory / name, r=SEPARATIONS, t_max=T_MAX, progress=progress)
        for name, model in models.items()
    }
    spectra = {name: compute_spectrum(run, AnalysisOptions()) for name, run in runs.items()}
    plot_effective_masses(spectra, directory / MASS_PLOT)
    plot_potential(spectra, directory / POTENTIAL_PLOT)
    return spectra
