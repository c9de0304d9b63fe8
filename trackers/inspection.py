"""Tables that show what a tracker observes and how it drives the joints."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.robot import Robot, torque_limits
from mjx_eval.support.tables import Table
from mjx_eval.trackers import Tracker
from mjx_eval.trackers.policy.declaration import Policy
from mjx_eval.trackers.policy.layout import Layout, Term


def describe_tracker(tracker: Tracker) -> list[Table]:
    count = sum(np.size(array) for array in jax.tree.leaves(tracker.weights))
    robot = tracker.policy.robot if tracker.policy else G1
    step = f"{1000 * tracker.timestep:g} ms" if tracker.timestep else "as the protocol has it"
    notes = [f"{count:,} weights; {tracker.control_rate:g} Hz; physics step {step}"]
    notes += [f"{name}: sha256 {digest[:16]}" for name, digest in tracker.files.items()]
    kp, kd, limit = np.asarray(tracker.gains)
    applied = np.minimum(limit, torque_limits(robot.model))
    columns: dict[str, Any] = {"kp": kp, "kd": kd, "Torque limit": applied}
    if lowered := np.count_nonzero(applied < limit):
        notes += [f"At {lowered} joints the torque limit is the robot's, below the tracker's."]
    if not (policy := tracker.policy):
        notes += ["Its observation is written in code, so there is no layout to show."]
        return [_joint_table(robot, tracker.name, [*range(len(robot.joints))], columns, notes)]
    outputs = [
        policy.driven.index(j) if j in policy.driven else None for j in range(len(robot.joints))
    ]
    scales = np.broadcast_to(policy.action_scale, len(robot.joints))
    columns = {"Output": outputs, "Default": policy.default_pose, "Scale": scales} | columns
    centre = f"{policy.centre.label} {_options(policy.centre)}" if policy.centre else "default"
    output = f"clip(output, +-{policy.action_clip:g})" if policy.action_clip else "output"
    if undriven := outputs.count(None):
        notes += [f"{undriven} joints are not driven by the policy, and are held at the centre."]
    notes += [f"target = {centre.strip()} + scale x {output}"]
    # The joints that it observes come first, in the order that it sees them.
    order = list(dict.fromkeys([*policy.layout.joints, *range(len(robot.joints))]))
    return [*observation_tables(policy), _joint_table(robot, tracker.name, order, columns, notes)]


def observation_tables(policy: Policy) -> list[Table]:
    """One for each input of the network."""
    return [
        Table(
            ["Term", "Columns", "Width", "Options"],
            list(_rows(policy.layout, row, 0, "")),
            f"Input {name}: {policy.layout.width(row)} values",
            ["The terms of a repeated row are shown at its first copy."]
            if any(term.copies > 1 and term.parts for term in row.walk())
            else [],
        )
        for name, row in policy.inputs.items()
    ]


def _rows(layout: Layout, row: Term, start: int, indent: str) -> Iterator[list[str]]:
    for term in row.parts:
        width = layout.width(term)
        size = f"{term.copies} x {width // term.copies}" if term.copies > 1 else str(width)
        yield [indent + term.label, f"{start}:{start + width}", size, _options(term)]
        while (
            len(term.parts) == 1
            and term.parts[0].label == term.label
            and not _options(term.parts[0])
        ):
            term = term.parts[0]
        if term.pick is None:
            yield from _rows(layout, term, start, indent + "  ")
        start += width


def _options(term: Term) -> str:
    given = {
        field.name: getattr(term, field.name)
        for field in dataclasses.fields(Term)[2:]
        if not np.array_equal(getattr(term, field.name), field.default)  # type: ignore[arg-type]
    }
    if term.rows_kept > 1:
        given["fill"] = term.fill
    return ", ".join(f"{name} {_text(value)}" for name, value in given.items())


def _text(value: Any) -> str:
    if np.ndim(value):
        words = [_text(item) for item in value]
        return " ".join(words if len(words) < 6 else [*words[:3], "...", words[-1]])
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _joint_table(
    robot: Robot, title: str, order: list[int], columns: dict[str, Any], notes: list[str]
) -> Table:
    rows = [[robot.joints[j], *(_text(column[j]) for column in columns.values())] for j in order]
    return Table(["Joint", *columns], rows, title, notes)
