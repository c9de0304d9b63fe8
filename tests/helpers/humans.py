"""A stick figure posed by OpenSim's angles, and the files that it can be saved as."""

import numpy as np
from scipy.spatial.transform import Rotation

from mjx_eval.scorer.plausibility import body
from mjx_eval.scorer.plausibility.keypoints import from_keypoints
from mjx_eval.scorer.plausibility.movement import Movement, stacked
from mjx_eval.scorer.plausibility.scoring import score_movements

FPS = 24


def walk(frames=96, fps=FPS):
    """Angles in degrees, one stride a second. The limbs stay bent, so their rotations show."""
    angles = {"lumbar_rotation": 5 * np.sin(2 * np.pi * np.arange(frames) / fps)}
    for side, sign in (("l", 1), ("r", -1)):
        swing = sign * angles["lumbar_rotation"] / 5
        angles |= {
            f"hip_flexion_{side}": 20 + 20 * swing,
            f"hip_adduction_{side}": -4 + 2 * swing,
            f"hip_rotation_{side}": 5 * swing,
            f"knee_angle_{side}": 40 + 15 * swing,
            f"ankle_angle_{side}": 10 * swing,
            f"arm_flex_{side}": -20 * swing,
            f"arm_add_{side}": -15 + 2 * swing,
            f"arm_rot_{side}": 8 * swing,
            f"elbow_flex_{side}": 40 - 10 * swing,
        }
    return angles


def pose(angles):
    """Keypoints in metres, x forward and y up."""
    zero = np.zeros_like(angles["knee_angle_l"])

    def turn(*names, signs=(1, 1, 1)):
        values = np.stack([angles.get(name, zero) for name in names], axis=1) * signs
        return Rotation.from_euler("ZXY"[: len(names)], values, degrees=True)

    hips = np.outer(zero + 1, [1, 0.9, 0])
    pelvis = turn("pelvis_tilt", "pelvis_list", "pelvis_rotation")
    torso = pelvis * turn("lumbar_extension", "lumbar_bending", "lumbar_rotation")
    points = {"spine": hips + pelvis.apply([0, 0.15, 0])}
    points["head"] = points["spine"] + torso.apply([0, 0.55, 0])
    for s, right in (("l", -1), ("r", 1)):
        mirror = (1, right, right)
        thigh = pelvis * turn(
            f"hip_flexion_{s}", f"hip_adduction_{s}", f"hip_rotation_{s}", signs=mirror
        )
        shank = thigh * turn(f"knee_angle_{s}", signs=-1)
        foot = shank * turn(f"ankle_angle_{s}", signs=1)
        arm = torso * turn(f"arm_flex_{s}", f"arm_add_{s}", f"arm_rot_{s}", signs=mirror)
        forearm = arm * turn(f"elbow_flex_{s}", signs=1)
        hip = hips + pelvis.apply([0, 0, 0.09 * right])
        shoulder = points["spine"] + torso.apply([0, 0.35, 0.18 * right])
        knee, elbow = hip + thigh.apply([0, -0.41, 0]), shoulder + arm.apply([0, -0.29, 0])
        ankle = knee + shank.apply([0, -0.41, 0])
        points |= {
            f"hip_{s}": hip,
            f"knee_{s}": knee,
            f"ankle_{s}": ankle,
            f"heel_{s}": ankle + foot.apply([-0.05, -0.05, 0]),
            f"toe_{s}": ankle + foot.apply([0.14, -0.05, 0]),
            f"shoulder_{s}": shoulder,
            f"elbow_{s}": elbow,
            f"wrist_{s}": elbow + forearm.apply([0, -0.25, 0]),
        }
    return points


def of_angles(angles, fps=FPS):
    array = stacked({name: np.asarray(a, float) for name, a in angles.items()}, body.COORDINATES)
    return Movement(fps, len(array), angles=array)


def of_points(points, fps=FPS):
    return from_keypoints(points, fps, "the figure", "m")


def metrics_of(movement, variant="revised"):
    return score_movements([movement], variant)[0].metrics


def column(movement, name):
    return movement.angles[:, body.COORDINATES.index(name)]


def save_npz(path, points, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    keypoints = np.stack(list(points.values()), axis=1)
    np.savez(path, **{"keypoints": keypoints, "joint_names": list(points), "fps": FPS} | arrays)
    return path


def save_mot(path, angles, times=None, header="inDegrees=yes"):
    rows = np.column_stack(list(angles.values()))
    times = np.arange(len(rows)) / FPS if times is None else times
    top = f"Coordinates\nversion=1\n{header}\nendheader\n" + "\t".join(["time", *angles])
    np.savetxt(path, np.c_[times, rows], "%.8f", "\t", header=top, comments="")
    return path


def save_trc(path, points, unit="mm", scale=1000):
    rows = scale * np.hstack(list(points.values()))
    lines = [
        "PathFileType\t4\t(X/Y/Z)\twalk.trc",
        "DataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits",
        f"{FPS}\t{FPS}\t{len(rows)}\t{len(points)}\t{unit}",
        "Frame#\tTime\t" + "\t\t\t".join(points),
        "\t\t" + "\t".join(f"{axis}{i + 1}" for i in range(len(points)) for axis in "XYZ"),
        "",
    ]
    for i, row in enumerate(rows):
        cells = ["" if np.isnan(value) else f"{value:.5f}" for value in row]
        lines.append("\t".join([str(i + 1), f"{i / FPS:.3f}", *cells]))
    path.write_text("\n".join(lines) + "\n")
    return path


def save_bvh(path, angles, fps=FPS, stretch=None):
    """The figure in cm. `stretch` gives the left shank's length in each frame."""
    zero, lines, columns = np.zeros_like(angles["knee_angle_l"]), ["HIERARCHY"], []

    def joint(name, offset, turns, signs=(1, 1, 1), position=None):
        channels = [f"{axis}position" for axis in "XYZ" if position]
        channels += [f"{axis}rotation" for axis in "ZXY"[: len(turns)]]
        lines.extend([f"{'JOINT' if columns else 'ROOT'} {name}", "{"])
        lines.append("OFFSET " + " ".join(map(str, offset)))
        lines.append(f"CHANNELS {len(channels)} " + " ".join(channels))
        columns.extend(position or [])
        columns.extend(sign * angles.get(t, zero) for t, sign in zip(turns, signs, strict=False))

    def end(offset, depth):
        lines.extend(["End Site", "{", "OFFSET " + " ".join(map(str, offset)), *"}" * (depth + 1)])

    pelvis = ["pelvis_tilt", "pelvis_list", "pelvis_rotation"]
    joint("Hips", (0, 0, 0), pelvis, position=[zero + 100, zero + 90, zero])
    for s, side, right in (("l", "Left", -1), ("r", "Right", 1)):
        hip = [f"hip_{name}_{s}" for name in ("flexion", "adduction", "rotation")]
        joint(f"{side}UpLeg", (0, 0, 9 * right), hip, (1, right, right))
        joint(f"{side}Leg", (0, -41, 0), [f"knee_angle_{s}"], [-1])
        sliding = [zero, -stretch, zero] if stretch is not None and s == "l" else None
        joint(f"{side}Foot", (0, -41, 0), [f"ankle_angle_{s}"], position=sliding)
        end((14, -5, 0), 3)
    joint("Spine", (0, 15, 0), ["lumbar_extension", "lumbar_bending", "lumbar_rotation"])
    for s, side, right in (("l", "Left", -1), ("r", "Right", 1)):
        arm = [f"arm_{name}_{s}" for name in ("flex", "add", "rot")]
        joint(f"{side}Arm", (0, 35, 18 * right), arm, (1, right, right))
        joint(f"{side}ForeArm", (0, -29, 0), [f"elbow_flex_{s}"])
        joint(f"{side}Hand", (0, -25, 0), ["none"])
        end((0, -8, 0), 3)
    lines += ["}", "}", "MOTION", f"Frames: {len(zero)}", f"Frame Time: {1 / fps:.8f}"]
    np.savetxt(path, np.column_stack(columns), "%.5f", header="\n".join(lines), comments="")
    return path
