"""Writing a Markov chain to a directory."""

from pathlib import Path

import torch

from wilsonzoo.ensembles.reader import build_action_header, read_gauge
from wilsonzoo.errors import InputError
from wilsonzoo.files import PathName, check_output_directory
from wilsonzoo.formats import read_nersc_header, write_nersc
from wilsonzoo.lattice.chain import MarkovChain
from wilsonzoo.lattice.chain_limits import check_chain_memory, check_configuration_count
from wilsonzoo.runtime.devices import resolve_device
from wilsonzoo.runtime.progress import Progress, ignore_progress
from wilsonzoo.schemas.chain import ChainSpec


def generate(
    spec: ChainSpec,
    count: int,
    out: PathName,
    *,
    device: str | torch.device = "cpu",
    progress: Progress = ignore_progress,
) -> list[Path]:
    """Ensure that `out` contains the chain's first `count` configurations, as NERSC files, and return their paths.

    Existing files are kept, and each missing file is generated from its predecessor. So the same call resumes an
    interrupted chain, and a larger `count` extends it. A directory with another chain is refused.
    """
    check_configuration_count(count)
    output_directory = Path(out)
    chain_header = _build_chain_header(spec)
    device = resolve_device(device)
    check_chain_memory(spec.group, spec.dims, device)
    check_output_directory(output_directory)
    for path in output_directory.glob("cfg.*.nersc"):
        _check_same_chain(path, chain_header)
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = [output_directory / f"cfg.{number:05}.nersc" for number in range(1, count + 1)]
    chain = MarkovChain(spec, device=device)
    for index, path in enumerate(paths):
        if not path.exists():
            progress(index, count, "generating" if index else "thermalising")
            if chain.drawn != index:
                chain = MarkovChain(spec, read_gauge(paths[index - 1]).links, index, device=device)
            field = next(chain)
            write_nersc(
                path,
                field.links.cpu().numpy(),
                plaquette=field.plaquette,
                link_trace=field.averages.link_trace,
                header={**chain_header, "SEQUENCE_NUMBER": str(index + 1)},
            )
    progress(count, count, "generated")
    return paths


def _build_chain_header(spec: ChainSpec) -> dict[str, str]:
    """Return the header keys from which the chain can be reproduced."""
    parameters = {**spec.model_dump(), "dims": "x".join(map(str, spec.dims))}
    return {**build_action_header(spec.action), **{key.upper(): str(value) for key, value in parameters.items()}}


def _check_same_chain(path: Path, expected_header: dict[str, str]) -> None:
    header = read_nersc_header(path)
    for key, expected in expected_header.items():
        if header.get(key) != expected:
            raise InputError(
                f"{path} is of another chain, with {key} = {header.get(key)!r} instead of {expected!r}: "
                "choose another output directory"
            )
