"""Compiled programs, kept on disk from one process to the next."""

import contextlib
import os
import time
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from mjx_eval.support.files import cache_dir
from mjx_eval.support.threads import require_own_process


def cache_compiled_programs() -> None:
    """Keep compiled programs on disk, unless JAX has already been told where to."""
    require_own_process()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = cache_dir() / "programs"
        with contextlib.suppress(OSError):  # a cache that cannot be written is done without
            _remove_damaged_programs(folder)
        compilation_cache.set_cache_dir(str(folder))
        compilation_cache.reset_cache()
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def _remove_damaged_programs(folder: Path) -> None:
    """JAX writes an entry in place and never replaces it, so one that was cut short would stay."""
    from jax._src.compilation_cache import decompress_executable

    stamp, began = folder / ".checked", time.time()
    checked = stamp.stat().st_mtime if stamp.exists() else 0
    for entry in folder.glob("*-cache"):
        if entry.stat().st_ctime >= checked - 2:  # some file systems count in steps of 2 s
            try:
                decompress_executable(entry.read_bytes())
            except Exception:  # zlib and the two Zstandard modules each have their own
                entry.unlink(missing_ok=True)
    stamp.touch()
    os.utime(stamp, (began, began))
