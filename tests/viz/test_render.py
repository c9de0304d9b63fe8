import struct
import sys

import mujoco
import numpy as np
import pytest
from watched_runs import diverged, stiff_and_soft

from mjx_eval import InputError
from mjx_eval.data.g1 import body_name
from mjx_eval.data.robots.g1_model import g1_table
from mjx_eval.viz.video.scene import scene_to_film
from mjx_eval.viz.video.videos import _choose, render_videos

imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")
# Reading a video back forks only to start ffmpeg, which is safe.
pytestmark = pytest.mark.filterwarnings("ignore:os.fork")
SIZE = (160, 120)


@pytest.fixture(scope="module")
def runs(pd_evaluator, tmp_path_factory):
    return stiff_and_soft(pd_evaluator, tmp_path_factory.mktemp("runs"))


def filmed(*run_and_out, **options):
    try:
        (path,) = render_videos(*run_and_out, size=SIZE, **options)
    except InputError as error:
        if "need OpenGL" in str(error):
            pytest.skip(str(error))
        raise
    reader = imageio_ffmpeg.read_frames(path)
    assert next(reader)["fps"] == 50
    frames = [np.frombuffer(frame, np.uint8).reshape(SIZE[1], SIZE[0], 3) for frame in reader]
    return path, np.array(frames, int)


def top_of(mask):
    """The highest row of a picture, below the title, that holds some of a colour."""
    return 18 + np.flatnonzero(mask[18:].sum(axis=1) > 2)[0]


def test_a_video_shows_every_stored_frame_the_ghost_and_the_failure(runs):
    clip = runs[1].clips[1]
    path, frames = filmed(runs[1], clips="reach_0")
    assert path.parent == runs[1].folder / "videos" and list(path.parent.iterdir()) == [path]
    assert len(frames) == clip.total_frames
    red, green, blue = np.moveaxis(frames, -1, 0)
    bordered = (red - green)[:, 30:90, 0].mean(axis=1) > 80
    np.testing.assert_array_equal(bordered, np.arange(len(frames)) >= clip.termination_step - 1)
    robot, ghost = blue - red > 60, (red - blue > 25) & (green - blue > 12)
    # The stored robot stands and then collapses, while its reference stays upright.
    heights = runs[1].rollout(clip).trace.robot.qpos[:, 2]
    assert heights[0] > 0.7 and heights[-1] < 0.3
    assert top_of(robot[0]) < 30 and top_of(robot[-1]) > 50 and top_of(ghost[-1]) < 30


def test_a_clip_that_diverged_at_once_is_filmed_under_a_safe_name(runs, tmp_path):
    run = diverged(runs[0], 0, tmp_path)
    path, frames = filmed(run, tmp_path / "out")
    assert path.parent == tmp_path / "out" and path.stem.isidentifier()
    assert len(frames) == run.clips[0].total_frames


def test_the_worst_clips_are_those_lost_soonest(runs):
    ratios = sorted(clip.length_ratio for clip in runs[0].clips)
    assert [clip.length_ratio for clip in _choose(runs[0], 2, [])] == ratios[:2]
    assert len(_choose(runs[0], None, [])) == 5
    assert [clip.clip for clip in _choose(runs[0], None, ["wave_0"] * 2)] == ["Interaction/wave_0"]


def test_without_opengl_the_message_names_the_package(runs, tmp_path, monkeypatch, cli):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    code, _, error = cli("render", runs[0].folder, "--out", tmp_path)
    assert code == 2 and "install libosmesa6" in error and error.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_without_the_video_extra_the_message_names_it(runs, monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    code, _, error = cli("render", runs[0].folder)
    assert code == 2 and "`video` extra" in error


def test_bad_requests_get_one_message(runs, tmp_path, cli):
    for words, cause in [
        (["--worst", 0], "give 1 or more"),
        (["--size", 641, 480], "even numbers"),
        (["--clip", "nothing"], "no clip is named"),
        (["--meshes", tmp_path], "has no pelvis.STL"),
    ]:
        code, _, error = cli("render", runs[0].folder, *words)
        assert code == 2 and cause in error and error.count("\n") == 1


def test_meshes_replace_the_collision_shapes_and_a_damaged_one_is_named(tmp_path):
    corners = np.vstack([np.zeros(3), 0.1 * np.eye(3)])
    faces = [(0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)]
    triangles = (struct.pack("<12x9f2x", *corners[list(face)].ravel()) for face in faces)
    tetrahedron = struct.pack("<80xI", len(faces)) + b"".join(triangles)
    names = [body_name(link) + end for link in g1_table()["tree"] for end in ("", "_rev_1_0")]
    for name in [
        *names,
        "head_link",
        "pelvis_contour_link",
        "left_rubber_hand",
        "right_rubber_hand",
    ]:
        (tmp_path / f"{name}.STL").write_bytes(tetrahedron)
    model = scene_to_film(SIZE, tmp_path)
    drawn = (mujoco.MjvOption().geomgroup[model.geom_group] > 0) & (model.geom_bodyid > 0)
    assert set(model.geom_type[drawn]) == {int(mujoco.mjtGeom.mjGEOM_MESH)}
    assert set(model.geom_bodyid[drawn]) == set(range(1, model.nbody))
    damaged = tmp_path / "damaged"
    damaged.mkdir()
    for file in tmp_path.glob("*.STL"):
        (damaged / file.name).write_bytes(b"a pointer" if "head" in file.name else tetrahedron)
    with pytest.raises(InputError, match="head_link"):
        scene_to_film(SIZE, damaged)
