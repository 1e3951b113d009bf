"""`apply` on the ranks that `torchrun` starts."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from torch import distributed

from wilsonzoo.ensembles.sharding import Shard
from wilsonzoo.errors import InvalidConfigurationsError, SkippedConfigurationsWarning
from wilsonzoo.runs.run import Run
from wilsonzoo.runtime.distributed import get_process_count, get_process_rank, join_process_group

_BARRIER_TIMEOUT = timedelta(days=14)
"""On resuming, one rank may have all the work that is left. A rank that dies is noticed at once."""


def apply_on_all_ranks(apply: Callable[[Shard], Run], shard: Shard) -> Run | None:
    """Split `shard` among the ranks and call `apply` on each part. Return the run on rank 0, and None on the others.

    Rank 0 then processes the whole shard again. It reads only the files that the run lacks, and so reports on
    them just as a single process would.
    """
    if get_process_count() > 1:
        with (
            join_process_group("cpu", _BARRIER_TIMEOUT),
            _forward_warnings_to_rank_0(),
            suppress(InvalidConfigurationsError),
        ):
            warnings.simplefilter("ignore", SkippedConfigurationsWarning)
            apply(shard.get_subshard(get_process_rank(), get_process_count()))
    return None if get_process_rank() else apply(shard)


@contextmanager
def _forward_warnings_to_rank_0() -> Iterator[None]:
    """Emit the warnings of all ranks on rank 0. Leaving the context is a barrier."""
    with warnings.catch_warnings(record=get_process_rank() > 0) as caught:
        yield
    gathered: list[list[str]] = [[] for _ in range(get_process_count())]
    distributed.all_gather_object(gathered, [str(warning.message) for warning in caught or ()])
    if get_process_rank() == 0:
        for message in dict.fromkeys(message for messages in gathered for message in messages):
            warnings.warn(message, stacklevel=1)
