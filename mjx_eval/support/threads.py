"""Work on many files at once. Unpacking, hashing and MuJoCo all release the interpreter's lock."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from mjx_eval.support.errors import InputError


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], threads: int = 0
) -> Iterator[R]:
    """Like `map`. An error or Ctrl-C drops the work that has not begun."""
    pool = ThreadPoolExecutor(threads or min(cores(), 16))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


def require_own_process() -> None:
    """Call this before using JAX. A fork has none of its threads, and would wait for ever."""
    if _first_user() != os.getpid():
        raise InputError(
            "this process was forked from one that had used JAX, which would hang it; start it with"
            ' multiprocessing.get_context("spawn"), or evaluate in the parent'
        )


@functools.cache
def _first_user() -> int:
    return os.getpid()
