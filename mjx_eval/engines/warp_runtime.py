"""Warp itself: its driver, and its compiler, which is silent for minutes unless asked."""

import logging
import re
import warnings
from typing import Any

import warp

from mjx_eval.support.errors import InputError

log = logging.getLogger(__name__)

_OLDEST_CUDA = (13, 0)  # which driver R580 brought
_COMPILED = re.compile(r"Module (?P<name>\S+) .* took (?P<ms>[\d.]+) ms +\(compiled\)")


def require_driver() -> None:
    """With an older one Warp lists no GPU, and its first step would raise an IndexError."""
    found = warp.get_cuda_driver_version()
    if not found or found < _OLDEST_CUDA:
        has = f"this one supports only CUDA {found[0]}.{found[1]}" if found else "it finds none"
        raise InputError(f"Warp needs NVIDIA driver R580 or newer, and {has}; update the driver")


def graph_mode(platform: str) -> Any:
    """MJX's own defaults, for the device that will run the program."""
    from mujoco.mjx.warp.types import GraphMode

    return GraphMode.JAX if platform == "cpu" else GraphMode.WARP


class CompilationLog:
    """Takes Warp's messages. Compiling gets a line every few seconds; loading its cache, none."""

    def __init__(self) -> None:
        self._kernels, self._seconds, self._reported_at = 0, 0.0, 0.0

    def info(self, message: str) -> None:
        if not (compiled := _COMPILED.search(message)):
            return
        if not self._kernels:
            log.info("Warp is compiling its kernels; this takes a minute or two, and only once")
        self._kernels += 1
        self._seconds += float(compiled["ms"]) / 1000
        if self._seconds - self._reported_at >= 5:
            self._reported_at = self._seconds
            log.info("Warp has compiled %d modules in %.0f s", self._kernels, self._seconds)

    def debug(self, message: str) -> None:
        log.debug(message)

    def warning(self, message: str, category: Any = None, stacklevel: int = 1) -> None:
        warnings.warn(message, category, stacklevel=stacklevel + 1)

    def error(self, message: str) -> None:
        log.error(message)


def report_compilation() -> None:
    if not isinstance(warp.get_logger(), CompilationLog):
        warp.set_logger(CompilationLog())
        warp.config.log_level = warp.LOG_INFO
