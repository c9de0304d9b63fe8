"""An observation declared as a list of terms, and the code that fills it in each frame."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from mjx_eval.data.clip import Clip
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.arrays import Array
from mjx_eval.support.errors import InputError
from mjx_eval.trackers.policy.joints import joint_indices, matching, unknown
from mjx_eval.trackers.policy.terms import QUANTITIES, Quantity, View
from mjx_eval.trackers.tracker import Observation

MAX_FRAMES = 1000  # of history or look-ahead
MAX_TERMS = 10_000
MAX_DEPTH = 50  # of rows within rows


@dataclass(frozen=True, eq=False)
class Term:
    """A named quantity, or a row of other terms. The options apply in the order listed."""

    source: "str | Sequence[str | Term]"
    _: dataclasses.KW_ONLY
    name: str | None = None  # what messages call a row
    link: str | None = None  # of an anchor or keypoint; the root unless given
    size: int | None = None  # of `zeros`
    joints: str | Sequence[str] | None = None  # in place of the policy's
    zero: Sequence[str] = ()  # patterns of joints that read 0
    pick: Sequence[int] | None = None  # the entries to keep
    clip: Sequence[float] | None = None  # lowest, highest
    scale: float | Sequence[float] = 1.0
    offsets: Sequence[int] | None = None  # a copy for each of these frames from now
    wrap: bool = False  # past the clip's end, start again as GMT does, rather than hold
    history: int = 1  # frames, oldest first
    delay: int = 0  # frames between the newest of them and now
    fill: Literal["first", "zeros"] = "first"  # the history before the clip began

    @functools.cached_property
    def parts(self) -> tuple["Term", ...]:
        if isinstance(self.source, str):
            return ()
        return tuple(Term(part) if isinstance(part, str) else part for part in self.source)

    @property
    def quantity(self) -> Quantity | None:
        return QUANTITIES[self.source] if isinstance(self.source, str) else None

    @property
    def label(self) -> str:
        if isinstance(self.source, str):
            return self.source
        return self.name or (self.parts[0].label if len(self.parts) == 1 else "row")

    @property
    def rows_kept(self) -> int:
        return self.history + self.delay

    @property
    def copies(self) -> int:
        return self.history * len(self.offsets or [0])

    @functools.cached_property
    def count(self) -> int:
        return 1 + sum(part.count for part in self.parts)

    @functools.cached_property
    def depth(self) -> int:
        return 1 + max((part.depth for part in self.parts), default=0)

    def walk(self) -> Iterator["Term"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def __post_init__(self) -> None:
        if isinstance(self.source, str) and self.source not in QUANTITIES:
            raise unknown("term", self.source, QUANTITIES)
        if self.count > MAX_TERMS:
            raise InputError(f"an observation may hold {MAX_TERMS:,} terms; use fewer")
        if self.depth > MAX_DEPTH:
            raise InputError(f"rows may be nested {MAX_DEPTH} deep; flatten {self.label}")
        for wrong, remedy in self._faults():
            if wrong:
                raise InputError(f"{self.label}: {remedy}")

    def _faults(self) -> Iterator[tuple[Any, str]]:
        width, links = (self.quantity.width, self.quantity.links) if self.quantity else (0, None)
        yield not (self.quantity or self.parts), "a list of terms is empty; give at least one"
        yield self.link and not links, "it has no `link`; leave that out"
        yield (self.size is None) == (width == "size"), "give `size` to zeros, and to no other term"
        yield self.size is not None and not 0 < self.size <= 100_000, "`size` must be 1 to 100,000"
        chooses = self.joints is not None or self.zero
        yield chooses and width != "joints", "only terms of joints take `joints` or `zero`"
        yield isinstance(self.zero, str), "`zero` must be a list of joints"
        clip = (0, 0) if self.clip is None else self.clip
        yield len(clip) != 2 or not clip[0] <= clip[1], "`clip` must be [lowest, highest]"
        yield not np.isfinite(self.scale).all(), "`scale` must be finite"
        yield self.history < 1 or self.delay < 0, "`history` starts at 1 and `delay` at 0"
        yield self.rows_kept > MAX_FRAMES, f"`history` and `delay` may span {MAX_FRAMES} frames"
        yield self.fill not in ("first", "zeros"), '`fill` must be "first" or "zeros"'
        if self.offsets is None:
            yield self.wrap, "`wrap` needs `offsets`"
            return
        inner = list(self.walk())
        yield not self.offsets, "`offsets` is empty; list at least one"
        yield max(map(abs, self.offsets)) > MAX_FRAMES, f"`offsets` may reach {MAX_FRAMES} frames"
        reads_clip = any(term.quantity and term.quantity.reads for term in inner)
        yield not reads_clip, "only the clip has `offsets`; for the robot's past use `history`"
        nested = any(term.offsets or term.rows_kept > 1 for term in inner[1:])
        yield nested, "a row with `offsets` cannot hold terms with `offsets` or `history`"


@dataclass(frozen=True)
class Layout:
    """A network's inputs by name, for a policy with these joints."""

    inputs: Mapping[str, Term]
    joints: Sequence[int]
    actions: int
    default_pose: np.ndarray
    robot: Robot
    control_rate: float

    @functools.cached_property
    def terms(self) -> list[Term]:
        """Each once. The place of a term here is the key of its history."""
        return list(dict.fromkeys(term for row in self.inputs.values() for term in row.walk()))

    def width(self, term: Term) -> int:
        return self.row_width(term) * term.copies

    def row_width(self, term: Term) -> int:
        """The width of one frame."""
        if term.quantity is None:
            width = sum(map(self.width, term.parts))
        else:
            named: dict[Any, Any] = {"actions": self.actions, "size": term.size}
            named["joints"] = len(self._joints(term))
            self._link(term), self._zeroed(term)  # each refuses what the robot does not have
            width = named.get(term.quantity.width, term.quantity.width)
        if term.pick is not None:
            if not term.pick or not all(0 <= index < width for index in term.pick):
                raise InputError(f"{term.label}: `pick` must list numbers from 0 to {width - 1}")
            width = len(term.pick)
        if np.shape(term.scale) not in ((), (width,)):
            raise InputError(f"{term.label}: `scale` must be one number, or a list of {width}")
        return width

    @property
    def reads(self) -> tuple[str, ...]:
        read = {field for term in self.terms if term.quantity for field in term.quantity.reads}
        return tuple(field for field in Clip._fields if field in read)

    @property
    def reach(self) -> tuple[int, int]:
        # A wrapped frame number can fall one short.
        lowest = [min(term.offsets) - term.wrap for term in self.terms if term.offsets]
        highest = [max(term.offsets) for term in self.terms if term.offsets]
        return min([0, *lowest]), max([0, *highest])

    def tables(self, clip: Clip) -> dict[str, np.ndarray]:
        return {
            str(key): wrapped_frames(len(clip.qpos), term.offsets, 1 / self.control_rate)
            for key, term in enumerate(self.terms)
            if term.wrap and term.offsets
        }

    def blank_histories(self) -> dict[int, Array]:
        return {
            key: jnp.zeros((term.rows_kept, self.width(term) // term.history))
            for key, term in enumerate(self.terms)
            if term.rows_kept > 1
        }

    def observe(
        self, histories: Mapping[int, Array], last_action: Array, observation: Observation
    ) -> tuple[dict[str, Array], dict[int, Array]]:
        """Each input, flat, and the histories after this frame."""
        histories, values = dict(histories), {}
        now = View(self.robot, observation, observation.reference(), self.default_pose, last_action)

        def value(term: Term, view: View) -> Array:
            if view is not now:
                return row(term, view)
            if term not in values:
                values[term] = with_history(term, ahead(term) if term.offsets else row(term, now))
            return values[term]

        def row(term: Term, view: View) -> Array:
            if term.quantity:
                return _adjusted(term, self._measure(term, term.quantity, view))
            return _adjusted(term, jnp.concatenate([value(part, view) for part in term.parts]))

        def ahead(term: Term) -> Array:
            if term.wrap:
                frames = observation.reference_at(observation.tables[str(self.terms.index(term))])
            else:
                frames = observation.reference(term.offsets)
            rows = jax.vmap(lambda frame: row(term, dataclasses.replace(now, reference=frame)))
            return rows(frames).ravel()

        def with_history(term: Term, newest: Array) -> Array:
            if term.rows_kept == 1:
                return newest
            key = self.terms.index(term)
            rows = jnp.concatenate([histories[key][1:], newest[None]])
            if term.fill == "first":
                rows = jnp.where(observation.frame == 0, newest, rows)
            histories[key] = rows
            return rows[: term.history].ravel()

        return {name: value(term, now) for name, term in self.inputs.items()}, histories

    def example(self, term: Term, random: np.random.Generator) -> np.ndarray:
        """Values to try a network on: random, but for those that it may use as an index."""
        if term.parts and term.pick is None:
            parts = term.parts * term.copies
            return np.concatenate([self.example(part, random) for part in parts])
        if term.source in ("zeros", "frame"):
            return np.full(self.width(term), term.source == "frame", float)
        return random.normal(0, 0.3, self.width(term))

    def _joints(self, term: Term) -> Sequence[int]:
        return self.joints if term.joints is None else joint_indices(term.joints, self.robot)

    def _link(self, term: Term) -> list[str]:
        """Its link, if it takes one."""
        if not (term.quantity and term.quantity.links):
            return []
        known, link = getattr(self.robot, term.quantity.links), term.link or self.robot.root
        if (link := link.removesuffix("_link")) not in known:
            raise InputError(f"{term.label}: `link` must be one of {', '.join(known)}")
        return [link]

    def _zeroed(self, term: Term) -> np.ndarray:
        return np.any([matching(pattern, self.robot) for pattern in term.zero], axis=0)

    def _measure(self, term: Term, quantity: Quantity, view: View) -> Array:
        value = quantity.compute(view, *self._link(term))
        if term.zero:
            value = jnp.where(self._zeroed(term), 0, value)
        if term.size:
            return jnp.broadcast_to(value, term.size)
        return _take(value, self._joints(term)) if quantity.width == "joints" else value


def wrapped_frames(length: int, offsets: Sequence[int], period: float) -> np.ndarray:
    """(length, offsets) GMT's quirk: it goes by seconds, so about 5% of these fall one short."""
    seconds = (np.arange(length)[:, None] + offsets) * period % (length * period)
    return np.minimum((seconds / period).astype(np.int32), length - 1)


def _adjusted(term: Term, value: Array) -> Array:
    if term.pick is not None:
        value = _take(value, term.pick)
    if term.clip is not None:
        value = jnp.clip(value, *term.clip)
    scale = np.asarray(term.scale, np.float32)
    return value if (scale == 1).all() else value * scale


def _take(value: Array, indices: Sequence[int]) -> Array:
    """A slice where one will do: it costs less than a gather."""
    start, stop = indices[0], indices[0] + len(indices)
    return value[start:stop] if list(indices) == [*range(start, stop)] else value[np.array(indices)]
