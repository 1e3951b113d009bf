"""Time an interpolator and the classical operators on one configuration."""

import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version

import torch

from wilsonzoo.ensembles.configuration import get_ensemble_metadata
from wilsonzoo.errors import InputError
from wilsonzoo.kernels.compiler.cpu import get_kernel_thread_count
from wilsonzoo.lattice.field import GaugeField
from wilsonzoo.lines.measurer import LinesMeasurer, LinesOptions, calibrate_for_run, resolve_lines_options
from wilsonzoo.lines.model import Interpolator
from wilsonzoo.runs.measuring import Outlier, measure_fields
from wilsonzoo.runtime.devices import resolve_device
from wilsonzoo.schemas.lines import TemporalLinks
from wilsonzoo.schemas.quality import Machine, Timing


def describe_machine(device: str | torch.device) -> Machine:
    """Return the hardware of `device`, the thread count and the version of wilsonzoo."""
    target = resolve_device(device)
    cpu = f"an {platform.machine()} CPU ({torch.backends.cpu.get_cpu_capability()})"
    hardware = cpu if target.type == "cpu" else torch.cuda.get_device_name(target)
    return Machine(wilsonzoo_version=version("wilsonzoo"), hardware=hardware, threads=get_kernel_thread_count())


def time_operators(
    operators: Mapping[str, Interpolator],
    field: GaugeField,
    device: str | torch.device,
    wilson_beta: float | None = None,
    *,
    r: int | Iterable[int] | None = None,
    t_max: int | None = None,
    temporal_links: TemporalLinks | None = None,
) -> Timing:
    """Return the seconds that each of `operators` takes to measure `field`, with these options of `apply`.

    The faster of two measurements counts, since the first may compile kernels.
    """
    metadata = get_ensemble_metadata(field, wilson_beta)
    options = LinesOptions(r=r, t_max=t_max, temporal_links=temporal_links)

    def time_measurement(model: Interpolator) -> float:
        model = calibrate_for_run(model, options, field, None)
        measurer = LinesMeasurer(model, resolve_lines_options(model, options, field, metadata), options)
        ((_, outcome),) = measure_fields(measurer, [(None, field)])
        if isinstance(outcome, Outlier):
            raise InputError(outcome.message)
        return outcome.seconds

    seconds = {name: min(time_measurement(model), time_measurement(model)) for name, model in operators.items()}
    return Timing.parse(dict(describe_machine(device)) | {"seconds": seconds}, "timing")
