"""Rotations and poses, for NumPy and JAX arrays with any leading axes.

Quaternions are wxyz, rotations 3 x 3 and poses 4 x 4. Products are written as sums: for matrices
this small that fuses better than a matmul, and is never done at reduced precision.
"""

from mjx_eval.support.arrays import Array


def _matrix(rows: list[list[Array]]) -> Array:
    xp = rows[0][0].__array_namespace__()
    entries = xp.stack([entry for row in rows for entry in row], axis=-1)
    return entries.reshape(*entries.shape[:-1], len(rows), -1)


def compose(a: Array, b: Array) -> Array:
    return (a[..., :, :, None] * b[..., None, :, :]).sum(axis=-2)


def rotate(rotation: Array, vector: Array) -> Array:
    return (rotation * vector[..., None, :]).sum(axis=-1)


def unrotate(rotation: Array, vector: Array) -> Array:
    return rotate(rotation.mT, vector)


def quat_to_matrix(quat: Array) -> Array:
    w, x, y, z = (quat[..., i] for i in range(4))
    s = 2 / (quat * quat).sum(axis=-1)
    return _matrix(
        [
            [1 - s * (y * y + z * z), s * (x * y - w * z), s * (x * z + w * y)],
            [s * (x * y + w * z), 1 - s * (x * x + z * z), s * (y * z - w * x)],
            [s * (x * z - w * y), s * (y * z + w * x), 1 - s * (x * x + y * y)],
        ]
    )


def yaw_of(rotation: Array) -> Array:
    """The last of the extrinsic xyz Euler angles."""
    return rotation.__array_namespace__().atan2(rotation[..., 1, 0], rotation[..., 0, 0])


def roll_pitch_of(rotation: Array) -> Array:
    """(..., 2) the first two extrinsic xyz Euler angles."""
    xp = rotation.__array_namespace__()
    x, y, z = (rotation[..., 2, i] for i in range(3))
    return xp.stack([xp.atan2(y, z), xp.atan2(-x, xp.hypot(y, z))], axis=-1)


def angle_of(rotation: Array) -> Array:
    """The angle turned, 0 to pi. The trace alone would lose half the digits near either end."""
    xp = rotation.__array_namespace__()
    skew = (rotation - rotation.mT)[..., :3, :3]
    trace = rotation[..., 0, 0] + rotation[..., 1, 1] + rotation[..., 2, 2]
    return xp.atan2(xp.sqrt((skew * skew).sum(axis=(-2, -1)) / 2), trace - 1)


def wrap_angle(angle: Array) -> Array:
    xp = angle.__array_namespace__()
    return xp.atan2(xp.sin(angle), xp.cos(angle))


def heading_of(rotation: Array) -> Array:
    """The turn about z that takes world x to the horizontal part of the rotation's x axis."""
    xp = rotation.__array_namespace__()
    x, y = rotation[..., 0, 0], rotation[..., 1, 0]
    length = xp.hypot(x, y)
    vertical = length < 1e-9
    length = xp.where(vertical, 1, length)
    cos, sin = xp.where(vertical, 1, x / length), xp.where(vertical, 0, y / length)
    zero, one = xp.zeros_like(x), xp.ones_like(x)
    return _matrix([[cos, -sin, zero], [sin, cos, zero], [zero, zero, one]])


def pose_of(rotation: Array, position: Array) -> Array:
    xp = rotation.__array_namespace__()
    top = xp.concat([rotation, position[..., None]], axis=-1)
    bottom = xp.zeros_like(top[..., :1, :]) + xp.asarray([0, 0, 0, 1], dtype=top.dtype)
    return xp.concat([top, bottom], axis=-2)


def inverse(pose: Array) -> Array:
    rotation = pose[..., :3, :3]
    return pose_of(rotation.mT, -unrotate(rotation, pose[..., :3, 3]))


def heading_frame(qpos: Array) -> Array:
    """The pose on the floor under the root, facing where the pelvis faces."""
    on_floor = qpos[..., :3] * qpos.__array_namespace__().asarray([1, 1, 0], dtype=qpos.dtype)
    return pose_of(heading_of(quat_to_matrix(qpos[..., 3:7])), on_floor)


def in_heading_frame(qpos: Array, position: Array, quat: Array) -> Array:
    """(..., keypoints, 4, 4) poses, from the keypoints' positions and quaternions in the world."""
    frame = heading_frame(qpos)[..., None, :, :]
    return compose(inverse(frame), pose_of(quat_to_matrix(quat), position))


def cvel_in_heading_frame(qpos: Array, cvel: Array) -> Array:
    """(..., keypoints, 6), both halves turned."""
    halves = cvel.reshape(*cvel.shape[:-1], 2, 3)
    return unrotate(heading_frame(qpos)[..., None, None, :3, :3], halves).reshape(cvel.shape)
