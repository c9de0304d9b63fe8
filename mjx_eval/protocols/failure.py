"""Rules by which a robot has lost its clip."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mjx_eval.data.robots.robot import Robot
from mjx_eval.metrics import Frame
from mjx_eval.support.arrays import Array

NEVER = np.array(2**31 - 1, np.int32)


class Failure(NamedTuple):
    frame: Array  # the first that fails, or NEVER
    test: Array  # index into the rule's tests
    keypoint: Array  # index into the robot's keypoints


NO_FAILURE = Failure(NEVER, np.array(0, np.int32), np.array(0, np.int32))


@dataclass(frozen=True)
class FailureRule:
    name: str
    tests: tuple[str, ...]
    # (robot, n frames, the `error` of the clip's first) -> (n, tests, keypoints) shares of each
    # test's limit. A share above 1 fails, and one that is not watched is 0.
    excess: Callable[[Robot, Frame, Array], Array]


def first_failure(excess: Array, frames: Array, live: Array) -> Failure:
    """Among frames with these numbers."""
    xp = excess.__array_namespace__()
    share = xp.where(live[:, None, None], excess, 0)
    failing = (share > 1).any(axis=(1, 2))
    first = failing.argmax()
    test, keypoint = xp.divmod(share[first].argmax(), excess.shape[2])
    return Failure(xp.where(failing.any(), frames[first], NEVER), test, keypoint)
