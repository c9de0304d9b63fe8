"""A user's ONNX policy, described by a TOML file and by the ONNX file's own metadata."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.g1 import JOINTS
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import existing, sha256_of, user_path
from mjx_eval.support.limits import checked_rate
from mjx_eval.trackers.exports.mjlab import Metadata
from mjx_eval.trackers.onnx.file import OnnxFile
from mjx_eval.trackers.onnx.network import OnnxNetwork
from mjx_eval.trackers.policy.declaration import Policy
from mjx_eval.trackers.policy.joints import TORQUE_LIMITS, joint_indices, matching, unknown
from mjx_eval.trackers.policy.layout import Term
from mjx_eval.trackers.policy.schema import (
    Entry,
    PerJoint,
    PolicyTable,
    TermTable,
    read_policy_table,
    typed,
)
from mjx_eval.trackers.policy.terms import QUANTITIES
from mjx_eval.trackers.policy.widths import fitted_shape
from mjx_eval.trackers.tracker import Gains, Tracker


def load_policy_file(path: Path, weights: Path | None = None) -> Tracker:
    """`path` is a TOML file, whose `onnx` gives way to `weights`, or an ONNX file alone."""
    if path.suffix.lower() == ".onnx":
        return _tracker(path, PolicyTable(), OnnxFile(weights or path), {})
    with _blaming(path):
        settings = read_policy_table(path)
        if weights is None:
            if settings.onnx is None:
                raise InputError(
                    'it names no ONNX file; add onnx = "policy.onnx", or give `weights=`'
                )
            weights = existing(path.parent / user_path(settings.onnx), "`onnx`")
    return _tracker(path, settings, OnnxFile(weights), {path.name: sha256_of(path)})


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _tracker(path: Path, settings: PolicyTable, file: OnnxFile, files: dict[str, str]) -> Tracker:
    with _blaming(path):
        state = _usual_state(file) if settings.state is None else settings.state
        others = [name for name in file.outputs if name not in state.values()]
        output = settings.action.output or (others or file.outputs)[0]
        _check_names("output", [output, *state.values()], file.outputs)
        _check_names("input", [*state, *settings.inputs], [*file.inputs])
        policy = _policy(settings, file, state)
    rows = policy.inputs.items()
    shapes = {name: fitted_shape(file, name, policy, row) for name, row in rows}

    def probe(random: np.random.Generator) -> dict[str, np.ndarray]:
        return {name: policy.layout.example(row, random) for name, row in rows}

    network = OnnxNetwork(file, shapes, output, len(policy.driven), state, probe)
    return policy.tracker(
        path.stem, network, network.weights, state=network.start, files=files | file.digests
    )


def _usual_state(file: OnnxFile) -> dict[str, str]:
    """rsl_rl calls them h_in and h_out, c_in and c_out."""
    pairs = {name: f"{name[:-3]}_out" for name in file.inputs if name.endswith("_in")}
    return {name: output for name, output in pairs.items() if output in file.outputs}


def _check_names(kind: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise unknown(f"ONNX {kind}", name, known)


def _policy(settings: PolicyTable, file: OnnxFile, state: Mapping[str, str]) -> Policy:
    metadata, action = Metadata(file), settings.action
    joints = metadata.joints or None if settings.joints is None else settings.joints
    if joints is None:
        raise InputError('`joints` is not given; in TOML, give "mujoco", "isaac" or their names')
    action_joints = metadata.action_joints or joints if action.joints is None else action.joints
    seen, driven = joint_indices(joints), joint_indices(action_joints)

    def per_joint(key: str, metadata_key: str = "") -> np.ndarray:
        return _per_joint(key, getattr(settings, key), seen, metadata, metadata_key)

    default_pose = per_joint("default_pose", "default_joint_pos")
    if (
        settings.default_pose is not None
    ):  # as in Isaac Lab, a table lists only the joints that are bent
        default_pose = np.nan_to_num(default_pose)
    limit = per_joint("torque_limit")
    gains = Gains(
        _complete("kp", per_joint("kp", "joint_stiffness")),
        _complete("kd", per_joint("kd", "joint_damping")),
        np.where(np.isnan(limit), TORQUE_LIMITS, limit),
    )
    scale = _per_joint("scale", action.scale, driven, metadata, "action_scale")
    scale = np.where(np.isin(range(len(JOINTS)), driven), scale, 0)
    reader = _TermReader(settings.rows, metadata.anchor)
    if action.centre is None:
        centre = metadata.centre(default_pose, driven)
    else:
        centre = None if action.centre == "default_pose" else reader.term(action.centre)
    return Policy(
        observation=_observation(settings, file, state, reader),
        gains=gains,
        default_pose=_complete("default_pose", default_pose),
        action_scale=_complete("[action] scale", scale),
        action_clip=action.clip,
        centre=centre,
        joints=joints,
        action_joints=action_joints,
        timestep=metadata.number("physics_dt") or None
        if settings.physics_dt is None
        else settings.physics_dt,
        control_rate=_control_rate(settings.control_dt, metadata.number("control_dt")),
    )


def _control_rate(*periods: float | None) -> float:
    rates = [checked_rate(1 / p if p else 0, "1 / control_dt") for p in periods if p is not None]
    if rates and not math.isclose(rates[0], rates[-1], rel_tol=1e-4):
        raise InputError(
            f"control_dt is {periods[0]:g} s here and {periods[1]:g} s in the metadata"
        )
    return round(rates[0], 2) if rates else BENCHMARK_RATE


def _per_joint(
    key: str, given: PerJoint | None, order: list[int], metadata: Metadata, metadata_key: str
) -> np.ndarray:
    """(29,) from the TOML, else from the metadata, else NaN."""
    values = np.full(len(JOINTS), np.nan)
    if isinstance(given, dict):
        for pattern, value in given.items():
            values[matching(pattern)] = value
    elif isinstance(given, list):
        if len(given) != len(order):
            raise InputError(
                f"`{key}` lists {len(given)} values for the policy's {len(order)} joints; list one"
                " for each, or give a table by joint name"
            )
        values[order] = given
    elif given is not None:
        values[:] = given
    if (
        np.isinf(values).any()
        or np.isnan(list(given.values()) if isinstance(given, dict) else given or 0).any()
    ):
        raise InputError(f"`{key}` must be finite")
    if np.isnan(values).any():
        values = np.where(np.isnan(values), metadata.per_joint(metadata_key, order), values)
    return values


def _complete(key: str, values: np.ndarray) -> np.ndarray:
    if missing := [JOINTS[i] for i in np.flatnonzero(np.isnan(values))]:
        which = "any joint" if len(missing) == len(JOINTS) else ", ".join(missing)
        raise InputError(f"`{key}` is not given for {which}; give it in TOML")
    return values


class _TermReader:
    """Makes Terms of TOML's entries. A row may use the rows above it."""

    def __init__(self, rows: Mapping[str, list[Entry]], anchor: str | None) -> None:
        self._anchor = anchor
        self._rows: dict[str, Term] = {}
        self.unused = set(rows)
        for name, entries in rows.items():
            if name in QUANTITIES:
                raise InputError(f"the row {name!r} has the name of a term; rename it")
            self._rows[name] = Term([*map(self.term, entries)], name=name)

    def term(self, entry: Entry) -> Term:
        table = {"term": entry} if isinstance(entry, str) else entry
        options = msgspec.to_builtins(typed(table, TermTable, "term option"))
        if (name := options.pop("term", None)) is None:
            raise InputError(f'{entry} names no term; write {{ term = "gyro", ... }}')
        if name in self._rows:
            self.unused.discard(name)
            return Term([self._rows[name]], **options) if options else self._rows[name]
        if name not in QUANTITIES:
            raise unknown("term", name, [*self._rows, *QUANTITIES])
        if name.startswith("anchor") and options.setdefault("link", self._anchor) is None:
            raise InputError(f'{name} needs its link; write {{ term = "{name}", link = "torso" }}')
        return Term(name, **options)


def _observation(
    settings: PolicyTable, file: OnnxFile, state: Mapping[str, str], reader: _TermReader
) -> dict[str, list[Term]]:
    """The terms of each input."""
    inputs = {n: [*map(reader.term, row)] for n, row in settings.inputs.items()}
    if both := sorted(inputs.keys() & state.keys()):
        raise InputError(f"{both[0]} is under both [inputs] and [state]; keep one")
    if "time_step" in file.inputs and "time_step" not in state:
        inputs.setdefault("time_step", [Term("frame")])
    rest = [name for name in file.inputs if name not in inputs and name not in state]
    terms = [*map(reader.term, settings.observation)]
    if reader.unused:
        raise InputError(
            f"nothing uses the row {min(reader.unused)!r}; use it, remove it, or if it is a key of"
            " its own, move it above the first [heading]"
        )
    if terms and not rest:
        raise InputError("no input is left for `observation`; remove it, or one of [inputs]")
    if rest and not terms and rest[0] == file.first_input.name:
        terms = Metadata(file).observation()
        if not terms:
            raise InputError("`observation` is not given; list its terms in TOML")
    return ({rest[0]: terms} if terms else {}) | inputs
