"""Film one shot, which `videos.py` sends on standard input. MUJOCO_GL picks the backend.

It imports nothing of the package, which keeps JAX out of a process that loads OpenGL.
"""

import pickle
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

STARTED = b"OpenGL works"
_GHOST = (1, 0.65, 0.1, 0.3)
_FAILED = (0.86, 0.15, 0.15, 1)


def pictures(shot: SimpleNamespace, renderer: Any) -> Iterator[np.ndarray]:
    model, scene = shot.model, renderer.scene
    data, camera, options = mujoco.MjData(model), mujoco.MjvCamera(), mujoco.MjvOption()
    options.sitegroup[:] = 0
    # From ahead of the robot's left, as it starts.
    camera.azimuth, camera.elevation = np.degrees(np.atan2(shot.left[1], shot.left[0])) + 142, -12
    camera.distance = 3.6 * max(1, renderer.height / renderer.width)

    def pose(qpos: np.ndarray) -> None:
        data.qpos[:] = qpos
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight):
            stage(model, data)

    for frame, (robot, ghost) in enumerate(zip(shot.robot, shot.ghost, strict=True)):
        nearby = slice(max(0, frame - 12), frame + 13)
        x, y = shot.robot[nearby, :2].mean(axis=0)
        z = max(shot.robot[nearby, 2].mean(), shot.ghost[nearby, 2].mean())
        camera.lookat[:] = x, y, np.clip(0.68, z - 0.3, z + 0.2)
        pose(robot)
        if frame == shot.failure_frame and shot.failure_body:
            model.geom_rgba[model.geom_bodyid == model.body(shot.failure_body).id] = _FAILED
        renderer.update_scene(data, camera, options)
        solid = scene.ngeom
        pose(ghost)
        moving = mujoco.mjtCatBit.mjCAT_DYNAMIC
        mujoco.mjv_addGeoms(model, data, options, mujoco.MjvPerturb(), moving, scene)
        for geom in scene.geoms[solid : scene.ngeom]:
            geom.rgba[:], geom.castshadow = _GHOST, False
            geom.size[:] *= 0.9  # so that it stays inside a robot that tracks well
        yield renderer.render()


def captioned(shot: SimpleNamespace, frame: int, picture: np.ndarray) -> np.ndarray:
    """The names, the time and a bar of progress, which turns red at the failure."""
    from PIL import Image, ImageDraw

    image = Image.fromarray(picture)
    pen, (width, height) = ImageDraw.Draw(image), image.size
    unit, frames = max(8, min(width, height) // 28), len(shot.robot)
    ink, red = "#1e293b", tuple(round(255 * part) for part in _FAILED[:3])
    pen.text((unit, 0.7 * unit), shot.title, ink, font_size=unit)
    baseline = height - 1.2 * unit
    clock = f"{(frame + 1) / shot.fps:.2f} s"
    pen.text((width - unit, baseline), clock, ink, anchor="rs", font_size=unit)

    def bar(first: int, last: int, colour: Any) -> None:
        pen.rectangle(
            (width * first / frames, height - unit / 2, width * (last + 1) / frames, height), colour
        )

    bar(0, frames, "#cbd3de")
    bar(0, frame, ink)
    if shot.failure_frame is not None:
        bar(shot.failure_frame, max(frame, shot.failure_frame), red)
        if frame >= shot.failure_frame:
            pen.text((unit, baseline), shot.outcome, red, anchor="ls", font_size=unit)
            pen.rectangle((0, 0, width - 1, height - 1), outline=red, width=unit // 4)
    return np.asarray(image)


def film(shot: SimpleNamespace) -> None:
    import imageio_ffmpeg

    size = shot.model.vis.global_.offwidth, shot.model.vis.global_.offheight
    with mujoco.Renderer(shot.model, size[1], size[0]) as renderer:
        print(STARTED.decode(), flush=True)  # noqa: T201 (to the parent process)
        encoding = ["-f", "mp4", "-preset", "veryfast", "-crf", "21", "-movflags", "+faststart"]
        video = imageio_ffmpeg.write_frames(
            shot.path, size, fps=shot.fps, quality=None, macro_block_size=2, output_params=encoding
        )
        video.send(None)
        for frame, picture in enumerate(pictures(shot, renderer)):
            video.send(captioned(shot, frame, picture))
        video.close()
    # `close` does not say if the encoder failed, as it would on a full disk.
    if imageio_ffmpeg.count_frames_and_secs(shot.path)[0] != len(shot.robot):
        raise OSError("the encoder lost frames")


if __name__ == "__main__":
    film(SimpleNamespace(**pickle.load(sys.stdin.buffer)))
