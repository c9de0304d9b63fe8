"""The six metrics, and the rule that makes a score of their frames.

Arrays are (..., frames, channels) with any leading axes. NaN is the mask: it marks padding, the
gap between two clips and whatever an input does not give. No derivative reaches across it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mjx_eval.scorer.plausibility import body
from mjx_eval.scorer.plausibility.body import Variant
from mjx_eval.support.arrays import Array, absolute

FLAG_ABOVE = 0.05  # the severity of III, V and VI
LIMB_CONFIDENCE = (0.005, 0.03)  # severity runs from 0 to 1 between these
FACE_SHARE = (0.01, 0.03)
PENETRATION = (0.02, 0.05)  # m
BONE_ERROR = 0.15  # scores 0
REACH = 4  # a frame's verdict depends on no frame further away than this


class Verdicts(NamedTuple):
    """Each (..., frames)."""

    severity: Array  # m, 0 to 1; NaN where nothing is known
    flagged: Array  # b
    counted: Array  # towards the frequency
    channel: Array  # the one that is furthest past its limit, or nearest to it
    value: Array  # of that channel
    load: Array  # of that channel: 1 at its limit. Unlike the severity it is not cut off


class Rating(NamedTuple):
    score: Array  # 0 to 100; NaN if no frame is known
    frequency: Array
    severity: Array
    persistence: Array


@jax.jit(static_argnames="variant")
def rate(severity: Array, flagged: Array, counted: Array, variant: Variant = "revised") -> Rating:
    """The frequency, severity and persistence rule, over the last axis."""
    frames = jnp.isfinite(severity).sum(axis=-1)
    summed = severity if variant == "paper" else jnp.where(flagged, severity, 0)
    s = jnp.nansum(summed, axis=-1) / jnp.maximum(1, flagged.sum(axis=-1))
    index = jnp.arange(flagged.shape[-1])
    last_clear = jax.lax.cummax(jnp.where(flagged, -1, index), axis=flagged.ndim - 1)
    r, p = counted.sum(axis=-1) / frames, (index - last_clear).max(axis=-1) / frames
    return Rating(100 * (1 - jnp.clip(0.5 * r + 0.3 * s + 0.2 * p, 0, 1)), r, s, p)


@jax.jit
def rate_bones(severity: Array) -> Array:
    """II has no such rule: its score is that of the mean error."""
    return 100 * (1 - jnp.clip(jnp.nanmean(severity, axis=-1), 0, 1))


@jax.jit
def extra_limbs(confidence: Array) -> Verdicts:
    """I, from a detector's confidences."""
    severity = _ramp(jnp.nanmax(confidence, axis=-1), *LIMB_CONFIDENCE)
    return _verdicts(severity, severity > 0, confidence, confidence / LIMB_CONFIDENCE[0])


@jax.jit
def bone_length(lengths: Array, median: Array) -> Verdicts:
    """II. Its severity is not cut off at 1, since only the mean over frames is."""
    error = jnp.abs(lengths - median) / median
    severity = jnp.nanmean(error, axis=-1) / BONE_ERROR
    return _verdicts(severity, jnp.zeros_like(severity, bool), error, error / BONE_ERROR)


def range_excess(angles: Array, low: Array, high: Array) -> Array:
    """How far past the widened range, in half ranges; negative inside. Also takes NumPy arrays."""
    middle, half = (low + high) / 2, (high - low) / 2
    return (absolute(wrap_degrees(angles - middle)) - half - body.RANGE_TOLERANCE) / half


@jax.jit(static_argnames="variant")
def joint_range(angles: Array, variant: Variant = "revised") -> Verdicts:
    """III, from degrees."""
    excess = range_excess(angles, *body.ranges(variant))
    pool = jnp.nanmean if variant == "paper" else jnp.nanmax
    severity = pool(jnp.clip(excess, 0, 1), axis=-1)
    return _verdicts(severity, severity > FLAG_ABOVE, angles, 1 + excess)


@jax.jit
def mesh_collision(share: Array) -> Verdicts:
    """IV, from the share of faces that intersect another."""
    return _collision(share, FACE_SHARE)


@jax.jit
def capsule_collision(capsules: Array, radii: Array) -> Verdicts:
    """IV, from (..., frames, PARTS, 2, 3) axes. The channels are the pairs in `body.APART`."""
    a, b = np.array([[body.PARTS.index(part) for part in pair] for pair in body.APART]).T
    distance = segment_distance(capsules[..., a, :, :], capsules[..., b, :, :])
    return _collision(radii[..., a] + radii[..., b] - distance, PENETRATION)


def _collision(amount: Array, ramp: tuple[float, float]) -> Verdicts:
    deepest = jnp.nanmax(amount, axis=-1)
    verdicts = _verdicts(_ramp(deepest, *ramp), deepest > ramp[0], amount, amount / ramp[0])
    return verdicts._replace(counted=deepest >= ramp[1])


def segment_distance(first: Array, second: Array) -> Array:
    """Between (..., 2, 3) line segments, which may be parallel or mere points."""
    u, v = first[..., 1, :] - first[..., 0, :], second[..., 1, :] - second[..., 0, :]
    w = first[..., 0, :] - second[..., 0, :]
    uu, uv, vv, uw, vw = ((x * y).sum(-1) for x, y in ((u, u), (u, v), (v, v), (u, w), (v, w)))

    def along(top: Array, bottom: Array) -> Array:
        return jnp.clip(top / jnp.maximum(bottom, 1e-12), 0, 1)

    s = along(uv * vw - vv * uw, uu * vv - uv * uv)
    t = along(uv * s + vw, vv)
    s = along(uv * t - uw, uu)
    return jnp.linalg.norm(w + s[..., None] * u - t[..., None] * v, axis=-1)


@jax.jit
def extremes(angles: Array, centres: Array, fps: Array) -> Verdicts:
    """V, from degrees and (..., frames, PARTS, 3) m. The channels are COORDINATES, then PARTS."""
    turning = jnp.abs(_central(wrap_degrees(_later(angles) - angles))) * fps
    moving = sum(_central(_later(x) - x) ** 2 for x in jnp.unstack(centres, axis=-1)) ** 0.5 * fps
    part_limits = np.array(list(body.PART_SPEEDS.values()), np.float32)
    return _two_means((turning, moving), (turning / body.SPEED_LIMITS, moving / part_limits))


@jax.jit
def smoothness(angles: Array, fps: Array) -> Verdicts:
    """VI, from degrees. The channels are each coordinate's acceleration, then its RMS jerk."""
    step = wrap_degrees(_later(angles) - angles)
    # Three points, since the central difference of a central difference is blind to a zigzag.
    inner = (step - _later(step, -1)) * fps**2
    at_ends = jnp.where(jnp.isnan(step), _later(inner, -1), _later(inner))
    acceleration = jnp.abs(jnp.where(jnp.isnan(inner) & jnp.isfinite(angles), at_ends, inner))

    jerk = (_later(inner) - inner) * fps
    window = jnp.stack([_later(jerk, shift) for shift in (-2, -1, 0, 1)])
    energy = jnp.where(jnp.isnan(angles), jnp.nan, jnp.nanmean(window**2, axis=0))
    # Ours, as none is published: from one acceleration limit to the opposite one in a step.
    jerk_limits = 2 * body.ACCELERATION_LIMITS * fps
    return _two_means(
        (acceleration, jnp.sqrt(energy)),
        (acceleration / body.ACCELERATION_LIMITS, jnp.sqrt(energy) / jerk_limits),
    )


def _two_means(values: tuple[Array, Array], loads: tuple[Array, Array]) -> Verdicts:
    """The average of each kind's mean u, or one mean alone if the other kind is unknown."""
    means = jnp.stack([jnp.nanmean(_ramp(load, 1, 1.5), axis=-1) for load in loads])
    severity = jnp.nanmean(means, axis=0)
    return _verdicts(
        severity, severity > FLAG_ABOVE, jnp.concat(values, axis=-1), jnp.concat(loads, axis=-1)
    )


def _verdicts(severity: Array, flagged: Array, values: Array, loads: Array) -> Verdicts:
    loads = jnp.where(jnp.isnan(loads), -jnp.inf, loads)
    channel = loads.argmax(axis=-1)
    value = jnp.take_along_axis(values, channel[..., None], axis=-1)[..., 0]
    return Verdicts(severity, flagged, flagged, channel, value, loads.max(axis=-1))


def wrap_degrees(angle: Array) -> Array:
    return angle - 360 * (angle / 360).round()


def _ramp(value: Array, zero: float, one: float) -> Array:
    return jnp.clip((value - zero) / (one - zero), 0, 1)


def _later(values: Array, frames: int = 1) -> Array:
    """At each frame, the value that many frames on."""
    edges = [(0, 0, 0)] * (values.ndim - 2) + [(-frames, frames, 0), (0, 0, 0)]
    return jax.lax.pad(values, jnp.array(jnp.nan, values.dtype), edges)


def _central(step: Array) -> Array:
    """The mean of the steps into and out of a frame: one-sided where the data ends."""
    return jnp.nanmean(jnp.stack([_later(step, -1), step]), axis=0)
