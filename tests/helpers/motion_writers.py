"""Write a motion in each layout, from the layouts' descriptions and with none of our readers."""

import json
import pickle

import joblib
import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from mjx_eval.data.robots.g1_model import G1

MODEL = G1.model
NAMES = np.array([MODEL.joint(i).name for i in range(1, MODEL.njnt)])
BODIES = np.array([MODEL.body(i).name for i in range(MODEL.nbody)])


def _depth(body):
    return 0 if body == 0 else 1 + _depth(MODEL.body_parentid[body])


# Isaac Lab numbers the joints breadth first.
ISAAC = np.argsort([_depth(body) for body in MODEL.jnt_bodyid[1:]], kind="stable")


def random_motion(seed, frames=20, wrists=True):
    """Smooth, within the joint limits, and starting at the origin."""
    random, time = np.random.default_rng(seed), np.linspace(0, 1, frames)[:, None]
    low, high = MODEL.jnt_range[1:].T
    start, end = random.uniform(low, high, (2, 29)) * 0.8
    joints = start + 0.2 * time * (end - start)
    joints[:, ["wrist" in name and not wrists for name in NAMES]] = 0
    turn = Rotation.from_rotvec(0.2 * time * random.normal(size=3)) * Rotation.random(rng=random)
    position = np.array([0, 0, 0.8]) + time * random.uniform(-0.3, 0.3, 3)
    return np.hstack([position, turn.as_quat(scalar_first=True), joints])


def xyzw(quat):
    return np.roll(quat, -1, axis=-1)


def bodies(qpos):
    """World positions and quaternions, the world's row first."""
    data, poses = mujoco.MjData(MODEL), []
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(MODEL, data)
        poses.append(np.hstack([data.xpos, data.xquat]))
    return np.split(np.array(poses), [3], axis=-1)


def npz(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **arrays)
    return path


def table(path, values, header=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, values, "%.9g", ",", header=",".join(header), comments="")
    return path


def unitree(folder, q, fps):
    return table(folder / "m.csv", np.hstack([q[:, :3], xyzw(q[:, 3:7]), q[:, 7:]]))


def bones_seed(folder, q, fps):
    euler = Rotation.from_quat(q[:, 3:7], scalar_first=True).as_euler("xyz", degrees=True)
    root = [f"root_{move}{axis}" for move in ("translate", "rotate") for axis in "XYZ"]
    values = np.column_stack([np.arange(len(q)), 100 * q[:, :3], euler, np.degrees(q[:, 7:])])
    return table(folder / "m.csv", values, ["Frame", *root, *(f"{name}_dof" for name in NAMES)])


def gmr_arrays(q, fps):
    return {"fps": fps, "root_pos": q[:, :3], "root_rot": xyzw(q[:, 3:7]), "dof_pos": q[:, 7:]}


def gmr(folder, q, fps):
    (folder / "m.pkl").write_bytes(pickle.dumps(gmr_arrays(q, fps)))
    return folder / "m.pkl"


def asap_clip(q, fps):
    dof = q[:, 7:][:, ["wrist" not in name for name in NAMES]]
    return {"root_trans_offset": q[:, :3], "root_rot": xyzw(q[:, 3:7]), "dof": dof, "fps": fps}


def asap(folder, q, fps):
    joblib.dump({"clip": asap_clip(q, fps)}, folder / "m.pkl", compress=3)
    return folder / "m.pkl"


def beyondmimic(isaac=False, flip=False, world=False):
    def write(folder, q, fps):
        position, quat = bodies(q)
        rows = [0] * world + [1, *(ISAAC + 2 if isaac else range(2, 31))]
        return npz(
            folder / "m.npz",
            fps=[fps],
            joint_pos=q[:, 7:][:, ISAAC] if isaac else q[:, 7:],
            body_pos_w=position[:, rows],
            body_quat_w=xyzw(quat[:, rows]) if flip else quat[:, rows],
        )

    return write


def holosoma(folder, q, fps):
    position, quat = bodies(q)
    arrays = {"joint_pos": q, "joint_names": NAMES, "body_pos_w": position, "body_quat_w": quat}
    return npz(folder / "m.npz", fps=fps, **arrays)


def hdmi(folder, q, fps):
    position, quat = (array[:, :0:-1] for array in bodies(q))
    meta = {"fps": fps, "joint_names": ["door", *NAMES[ISAAC]], "body_names": list(BODIES[:0:-1])}
    (folder / "meta.json").write_text(json.dumps(meta))
    joints = np.column_stack([np.ones(len(q)), q[:, 7:][:, ISAAC]])
    return npz(folder / "motion.npz", joint_pos=joints, body_pos_w=position, body_quat_w=quat)


def isaaclab_amp(folder, q, fps):
    position, quat = (array[:, [7, 1, 13]] for array in bodies(q))
    names = {"dof_names": NAMES[ISAAC], "body_names": BODIES[[7, 1, 13]]}
    arrays = {"dof_positions": q[:, 7:][:, ISAAC], "body_positions": position}
    return npz(folder / "m.npz", fps=fps, body_rotations=quat, **names, **arrays)


def omniretarget(folder, q, fps):
    return npz(folder / "m.npz", fps=fps, qpos=np.hstack([q[:, 3:7], q[:, :3], q[:, 7:], q[:, :7]]))


def opentrack(folder, q, fps, cuts=()):
    names = np.array(["root", *NAMES], object)
    more = {"split_points": [0, *cuts, len(q)], "metadata": np.array([print], object)}
    return npz(folder / "m.npz", qpos=q, joint_names=names, frequency=fps, **more)


def sonic_deploy(folder, q, fps):
    table(folder / "joint_pos.csv", q[:, 7:][:, ISAAC], [f"joint_{i}" for i in range(29)])
    table(folder / "joint_vel.csv", np.zeros((len(q), 29)))
    for name, values, axes in zip(("pos", "quat"), bodies(q), ("xyz", "wxyz"), strict=True):
        header = [f"body_{i}_{axis}" for i in range(2) for axis in axes]
        table(folder / f"body_{name}.csv", values[:, 1:3].reshape(len(q), -1), header)
    return folder


# Each takes (folder, qpos, fps). Beside it is what a user must say, the rate apart.
WRITERS = {
    "qpos": (lambda folder, q, fps: npz(folder / "m.npz", qpos=q, frequency=fps), {}),
    "root npz": (
        lambda folder, q, fps: npz(folder / "m.npz", **gmr_arrays(q, fps)),
        {"quat_order": "xyzw"},
    ),
    "unitree": (unitree, {"quat_order": "xyzw"}),
    "kimodo": (lambda folder, q, fps: table(folder / "m.csv", q), {"quat_order": "wxyz"}),
    "bones_seed": (bones_seed, {}),
    "gmr": (gmr, {}),
    "asap": (asap, {}),
    "mjlab": (beyondmimic(), {}),
    "beyondmimic": (beyondmimic(isaac=True), {}),
    "isaac lab 3": (beyondmimic(isaac=True, flip=True), {}),
    "world row": (beyondmimic(world=True), {}),
    "holosoma": (holosoma, {}),
    "hdmi": (hdmi, {}),
    "isaaclab_amp": (isaaclab_amp, {}),
    "omniretarget": (omniretarget, {}),
    "opentrack": (opentrack, {}),
    "sonic_deploy": (sonic_deploy, {}),
}
