"""Put rows that each have a time on evenly spaced frames."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator

from mjx_eval.support.errors import InputError
from mjx_eval.support.limits import MOST_HOURS, check_size, checked_rate

_RESAMPLED_FPS = 120  # at most
_LONGEST_BRIDGED = 0.1  # s


class Frames(NamedTuple):
    values: np.ndarray  # (frames, columns); NaN in the gaps
    fps: float
    start: float  # s
    notes: tuple[str, ...] = ()


def even_frames(times: np.ndarray, values: np.ndarray, source: object) -> Frames:
    """Rows that are left out become gaps. The uneven steps of a simulation are interpolated."""
    steps = np.diff(times)
    if not len(steps):
        raise InputError(f"{source} has one row of numbers; a motion needs at least 2")
    if not (rising := np.isfinite(steps) & (steps > 0)).all():
        raise InputError(
            f"{source}: the time does not rise after {times[rising.argmin()]:g} s;"
            " sort the rows, and remove those that repeat"
        )
    elapsed = times - times[0]
    if elapsed[-1] > 3600 * MOST_HOURS:
        raise InputError(f"{source} lasts over {MOST_HOURS} hours; give times in s, or cut it")
    single = steps < 1.75 * np.median(steps)  # rounded times make the steps differ a little
    slots = np.r_[0, np.where(single, 1, np.round(steps / steps[single].mean())).cumsum()]
    fps = slots[-1] / elapsed[-1]
    if abs(elapsed * fps - slots).max() >= 0.5:
        return _interpolated(times, values, min(1 / np.median(steps), _RESAMPLED_FPS), source)
    frames = _blank(slots[-1] + 1, values, checked_rate(fps, f"{source}: its rate"), source)
    frames[slots.astype(int)] = values
    absent = len(frames) - len(values)
    notes = [f"{absent} frames are absent; no derivative spans them."] if absent else []
    return Frames(frames, float(fps), float(times[0]), tuple(notes))


def _interpolated(times: np.ndarray, values: np.ndarray, fps: float, source: object) -> Frames:
    checked_rate(fps, f"{source}: its rate")
    frames = _blank((times[-1] - times[0]) * fps + 1, values, fps, source)
    grid = times[0] + np.arange(len(frames)) / fps
    for column, known in enumerate(np.isfinite(values).T):
        if len(at := times[known]) > 1:
            after = np.searchsorted(at, grid).clip(1, len(at) - 1)
            near = at[after] - at[after - 1] <= max(_LONGEST_BRIDGED, 2 / fps)
            curve = PchipInterpolator(at, values[known, column], extrapolate=False)
            frames[near, column] = curve(grid[near])
    note = f"The times are uneven, so the rows were interpolated at {fps:.4g} Hz."
    return Frames(frames, float(fps), float(times[0]), (note,))


def _blank(count: float, values: np.ndarray, fps: float, source: object) -> np.ndarray:
    check_size(int(count) * values[0].nbytes, f"{source} at {fps:.4g} Hz")
    return np.full((int(count), values.shape[1]), np.nan)
