"""A motion file, opened: named arrays, or a table of numbers."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support import limits
from mjx_eval.support.array_files import NpzFile, load_npy, load_pickle, refuse_placeholder
from mjx_eval.support.errors import InputError
from mjx_eval.support.text_table import NumberTable, letters_of, read_number_table

_PICKLES = (".pkl", ".pickle", ".joblib")
TABLES = (".csv", ".tsv", ".txt")
SUFFIXES = (".npz", ".npy", *_PICKLES, *TABLES)
_RATES = ("fps", "frequency", "freq", "framerate", "rate", "hz", "samplerate", "motionfps")
_PERIODS = ("dt", "frametime", "frameduration", "motiondt")
_CAPTURE_RATES = ("mocapframerate", "mocapfps")
_DIGIT = re.compile(rb"\d")


@dataclass(frozen=True)
class Source:
    path: Path
    robot: Robot  # whose joints it should hold
    arrays: Mapping[Any, Any] = field(default_factory=dict)
    table: NumberTable | None = None
    given_fps: float | None = None  # to refuse a long clip early, and to choose among stored rates

    def has(self, *keys: str) -> bool:
        return all(key in self.arrays for key in keys)

    def rate_keys(self) -> list[str]:
        """The keys that give the frame rate. That of the capture counts only if no other does."""
        keys = [key for key in self.arrays if isinstance(key, str)]
        own = [key for key in keys if letters_of(key) in (*_RATES, *_PERIODS)]
        # A value for each frame, such as its time, is passed over if there is a plain rate too.
        single = [key for key in own if math.prod(self.shape(key)) == 1]
        if single or self.given_fps:
            own = single or list(filter(self._is_constant, own))
        return own or [key for key in keys if letters_of(key) in _CAPTURE_RATES]

    def rate(self) -> float | None:
        """The stored frames per second."""
        rates = {key: self._rate_under(key) for key in self.rate_keys()}
        if not rates or math.isclose(min(rates.values()), max(rates.values()), rel_tol=0.005):
            return next(iter(rates.values()), None)
        for rate in rates.values():
            if self.given_fps and math.isclose(rate, self.given_fps, rel_tol=0.005):
                return rate
        said = " and ".join(f"{rate:g} Hz as its {key}" for key, rate in rates.items())
        raise InputError(f"stores {said}; give the right one as `fps=`")

    def _is_constant(self, key: str) -> bool:
        return len(np.unique(self.numbers(key))) == 1

    def _rate_under(self, key: str) -> float:
        if not self._is_constant(key):
            raise InputError(f"has several values for {key}; store one rate, or give `fps=`")
        value = self.numbers(key).item(0)
        if letters_of(key) not in _PERIODS:
            return limits.checked_rate(value, f"its {key}")
        rate = limits.checked_rate(1 / value if value else math.inf, f"1 / its {key}")
        # A rounded period must not turn 30 Hz into 30.03.
        rounded = np.float32([round(1 / round(rate), digits) for digits in range(4, 12)])
        return round(rate) if np.float32(value) in rounded else rate

    def shape(self, key: str) -> tuple[int, ...]:
        """Found without reading or copying the array."""
        if key not in self.arrays:
            raise InputError(f"has no {key}; export it again")
        if isinstance(self.arrays, NpzFile):
            return self.arrays.shape(key)
        value = self.arrays[key]
        outer: list[int] = []
        while isinstance(value, list | tuple) and value and len(outer) < 8:
            outer.append(len(value))
            value = value[0]
        return (*outer, *getattr(value, "shape", ()))

    def numbers(self, key: str, dtype: type = float) -> np.ndarray:
        limits.check_size(math.prod(self.shape(key)) * np.dtype(dtype).itemsize, key)
        value = self.arrays[key]
        try:
            with np.errstate(over="ignore"):  # an infinity is reported with its frame
                return np.asarray(value, dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"its {key} is not an array of numbers; export it again") from error

    def frames(self, key: str, *each: int | None, dtype: type = float) -> np.ndarray:
        """An array with a row of shape `each` for each frame, in which None is any size."""
        shape = self.shape(key)
        wanted = [size or found for size, found in zip((None, *each), shape, strict=False)]
        if len(shape) != 1 + len(each) or list(shape) != wanted or 0 in shape[1:]:
            sizes = ", ".join(str(size or "any") for size in each)
            raise InputError(f"its {key} has shape {shape}, not (frames, {sizes}); export it again")
        limits.check_duration(shape[0], self.rate() or max(self.given_fps or 0, BENCHMARK_RATE))
        return self.numbers(key, dtype)

    def names(self, key: str) -> list[str] | None:
        if key not in self.arrays:
            return None
        names = self.arrays[key] if len(self.shape(key)) == 1 else [None]
        if not all(isinstance(name, str | bytes) for name in names):
            raise InputError(f"its {key} is not a list of names; export it again")
        return [n.decode(errors="replace") if isinstance(n, bytes) else str(n) for n in names]


@contextlib.contextmanager
def open_source(path: Path, fps: float | None = None, robot: Robot = G1) -> Iterator[Source]:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        with contextlib.closing(NpzFile(path)) as arrays:
            yield Source(path, robot, arrays, given_fps=fps)
    elif suffix == ".npy":
        content = load_npy(path)
        if isinstance(content, np.ndarray) and content.ndim == 2 and content.dtype.kind == "f":
            yield Source(
                path, robot, table=NumberTable(content.astype(float), (), ()), given_fps=fps
            )
        else:
            yield Source(path, robot, content if isinstance(content, dict) else {}, given_fps=fps)
    elif suffix in _PICKLES:
        content = load_pickle(path)
        yield Source(path, robot, content if isinstance(content, dict) else {}, given_fps=fps)
    elif suffix in TABLES:
        refuse_placeholder(path)
        _refuse_a_long_table(path, fps)
        yield Source(path, robot, table=read_number_table(path), given_fps=fps)
    else:
        raise InputError(f"is not a kind of file that holds G1 motion; give {', '.join(SUFFIXES)}")


def _refuse_a_long_table(path: Path, fps: float | None) -> None:
    """Counting rows is far quicker than parsing them."""
    limits.check_size(size := path.stat().st_size, path, limits.MOST_TEXT_BYTES)
    if fps and size > 2**20:  # a smaller table is parsed at once
        with path.open("rb") as file:
            timed = b"time" in file.read(2**12).lower()  # then it may have a rate of its own
            rows = 0 if timed else sum(map(bool, map(_DIGIT.search, file)))
        limits.check_duration(rows, max(fps, BENCHMARK_RATE))
