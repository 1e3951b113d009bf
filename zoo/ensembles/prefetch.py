"""Read the next file in a thread while the caller measures the current one."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch


def prefetch_items[Item](items: Iterator[Item], is_small: Callable[[Item], bool], *, on_cpu: bool) -> Iterator[Item]:
    """Yield `items`, computing each next one in a background thread if `is_small` holds for the current one.

    Beside a measurement on the CPU (`on_cpu`), that thread uses one core, and there is none if only one is granted.
    """
    thread_count = torch.get_num_threads()
    if on_cpu and thread_count == 1:
        yield from items
        return
    current = next(items, None)
    with ThreadPoolExecutor(1) as executor:
        if on_cpu:
            # The count is each thread's own once that has asked for it. Setting it also sets the default of new ones.
            executor.submit(torch.get_num_threads)
            executor.submit(torch.set_num_threads, 1).result()
            torch.set_num_threads(thread_count)
        while current is not None:
            future = executor.submit(lambda: next(items, None)) if is_small(current) else None
            yield current
            current = future.result() if future else next(items, None)
