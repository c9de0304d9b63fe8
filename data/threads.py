"""Work on many files at once. Unpacking, hashing and MuJoCo all release the interpreter's lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`. An error or Ctrl-C drops the work that has not begun."""
    pool = ThreadPoolExecutor(min(cores(), 16))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
