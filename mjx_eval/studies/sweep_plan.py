"""Which settings a sweep runs: a grid, or a random sample."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mjx_eval.conditions import Conditions
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import existing, read_toml

MOST_SETTINGS = 500
WEIGHTS = "weights"
_KINDS = {field.name: field.type for field in dataclasses.fields(Conditions)}
AXES = (WEIGHTS, *_KINDS)


@dataclass(frozen=True)
class Span:
    """Any value from `low` to `high`, for a random sample."""

    low: float
    high: float


type Axes = Mapping[str, Sequence[Any] | Span]


def plan_settings(axes: Axes, samples: int | None = None, seed: int = 0) -> list[dict[str, Any]]:
    """Every combination of the axes' values, or `samples` distinct ones drawn at random."""
    if not axes:
        raise InputError("a sweep needs an axis, such as kp_scale with the values 0.8, 1 and 1.2")
    for name, values in axes.items():
        _check_axis(name, values, sampled=samples is not None)
    lists = {name: values for name, values in axes.items() if not isinstance(values, Span)}
    count = math.prod(map(len, lists.values())) if samples is None else samples
    if not 1 <= count <= MOST_SETTINGS:
        raise InputError(f"{count} settings; a sweep takes 1 to {MOST_SETTINGS}: see `samples=`")
    if samples is None:
        return [dict(zip(lists, row, strict=True)) for row in itertools.product(*lists.values())]
    if seed < 0:
        raise InputError("`sample_seed=` must be 0 or more")
    random, drawn = np.random.default_rng(seed), {}
    for _ in range(100 * samples):
        picks = tuple(_draw(name, values, random) for name, values in axes.items())
        drawn[picks] = {
            n: lists[n][p] if n in lists else p for n, p in zip(axes, picks, strict=True)
        }
        if len(drawn) == samples:
            return list(drawn.values())
    raise InputError(f"these axes give only {len(drawn)} settings; lower `samples=`")


def _draw(name: str, values: Sequence[Any] | Span, random: np.random.Generator) -> Any:
    """A span's value, or a list's index."""
    if not isinstance(values, Span):
        return int(random.integers(len(values)))
    if _KINDS[name] is int:
        return int(random.integers(int(values.low), int(values.high), endpoint=True))
    return float(f"{random.uniform(values.low, values.high):.4g}")


def _check_axis(name: str, values: Sequence[Any] | Span, sampled: bool) -> None:
    if name not in AXES:
        raise InputError(f"unknown axis {name!r}; choose from {', '.join(AXES)}")
    if isinstance(values, Span):
        _check_values(name, [values.low, values.high])
        if name == WEIGHTS or not sampled or values.low > values.high:
            raise InputError(
                f"{name}: a range runs from a low to a high number, and needs `samples=`"
            )
    elif isinstance(values, str) or not np.iterable(values) or not len(values):
        raise InputError(f"{name} needs a list of one or more values")
    elif name != WEIGHTS and len(set(map(repr, values))) < len(values):
        raise InputError(f"{name} lists a value twice; write decimals with a point, as in 0.8,1.2")
    else:
        _check_values(name, values)


def _check_values(name: str, values: Sequence[Any]) -> None:
    for value in values if name != WEIGHTS else ():
        Conditions(**{name: value})


def parse_axis(text: str) -> tuple[str, list[Any] | Span]:
    """`name=a,b,c` or `name=low:high`."""
    name, _, values = (part.strip() for part in text.partition("="))
    name = name.replace("-", "_")
    if name == WEIGHTS:
        return name, [Path(value.strip()) for value in values.split(",")]
    try:
        if ":" in values:
            return name, Span(*map(float, values.split(":", 1)))
        return name, [float(value) for value in values.split(",")]
    except ValueError as error:
        raise InputError(f"{text}: write AXIS=0.8,1,1.2 or AXIS=0.8:1.2") from error


def read_axes(path: Path) -> dict[str, Any]:
    """A TOML file of `axis = [values]` and `axis = {low = ..., high = ...}` lines."""
    path = existing(path, "the axes' file")
    try:
        return {name: _axis_in(path.parent, name, value) for name, value in read_toml(path).items()}
    except (InputError, TypeError) as error:
        raise InputError(
            f"{path} must be UTF-8 TOML with lines such as `kp_scale = [0.8, 1.2]` or"
            f" `friction = {{low = 0.5, high = 1}}` ({error})"
        ) from error


def _axis_in(folder: Path, name: str, value: Any) -> list[Any] | Span:
    if isinstance(value, dict):
        return Span(**value)
    values = value if isinstance(value, list) else [value]
    return [folder / Path(file).expanduser() for file in values] if name == WEIGHTS else values
