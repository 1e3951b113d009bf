"""The warnings and errors of `apply` about files and fields that do not enter the run."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wilsonzoo.ensembles.naming import get_configuration_name, summarize_names
from wilsonzoo.ensembles.sharding import Shard
from wilsonzoo.errors import InputError, InvalidConfigurationsError, SkippedConfigurationsWarning
from wilsonzoo.runs.checks import check_run
from wilsonzoo.runs.run import Run


@dataclass
class SkippedConfigurations:
    """The configurations that one call of `apply` did not measure."""

    error_messages: list[str] = field(default_factory=list)
    trained_on_count: int = 0


def report_outcome(run: Run, skipped: SkippedConfigurations, paths: Sequence[Path], shard: Shard) -> None:
    """Warn of configurations that `run` lacks or counts once, and raise `InputError` if any or the run is invalid.

    `paths` are the files of all shards, and are empty for fields in memory.
    """
    index = run.get_index()
    names = set(map(get_configuration_name, paths))
    unmeasured = run.find_unmeasured_files(paths) if shard.shard_count > 1 else []
    error_messages = list(skipped.error_messages)
    if skipped.trained_on_count:
        _warn_skipped(f"left out {skipped.trained_on_count} configurations that the model was trained on")
    if not unmeasured:  # Until then a repeat may still turn out to be a series of rejected trajectories.
        error_messages += [
            f"{name}: it is the same configuration as {original}, under another number"
            for name, original in index.conflicts
            if name in names or (original in names and not Path(name).exists())
        ]
    copies = [name for entry in index.entries for name in [name for name in entry.names if name in names][1:]]
    if copies:
        _warn_skipped(f"counted {len(copies)} copies of other files only once: {summarize_names(copies, 3)}")
    if error_messages:
        if run.path and index.entries:
            error_messages.append(f"{run.path} keeps the other {len(index.entries)} configurations")
        raise InvalidConfigurationsError("\n".join(error_messages))
    if unmeasured:
        advice = "when all shards have ended, apply once more without a shard to check and analyse it"
        _warn_skipped(f"{run.path} lacks {len(unmeasured)} of the {len(paths)} files: {advice}")
    elif not index.entries:
        raise InputError("there is no configuration to measure")
    else:
        check_run(run)


def _warn_skipped(message: str) -> None:
    """Emit a warning that points to the caller of `apply`."""
    warnings.warn(message, SkippedConfigurationsWarning, stacklevel=5)
