import json

import mujoco
import numpy as np
import pytest
from browser import chromium, visit

from mjx_eval.data.generate import generate_clip
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.viz.replay.script import pack, replay_script

PICTURES = "[...document.querySelectorAll('canvas')].map(canvas => canvas.toDataURL())"


@pytest.fixture(scope="module")
def module_page(tmp_path_factory):
    path = tmp_path_factory.mktemp("replay") / "page.html"
    start = "const replay = new Replay(document.body)"
    path.write_text(f"<!doctype html><body><script>{replay_script()}; {start}</script>")
    with chromium() as browser, visit(browser, path) as page:
        yield page


@pytest.fixture
def page(module_page):
    """Afresh, since the camera outlasts a `load`."""
    module_page.reload()
    return module_page


def load(page, *panels):
    page.evaluate("panels => replay.load(panels)", list(panels))


def test_packed_arrays_arrive_within_half_a_millimetre_however_far_the_robot_walks(page):
    array = np.random.default_rng(0).normal(size=(500, 36)).cumsum(axis=0) * 10
    unpacked = page.evaluate("packed => Replay.unpack(packed)", pack(array))
    np.testing.assert_allclose(unpacked, array, atol=5.001e-4)


def test_a_walk_takes_under_two_bytes_a_value():
    qpos = generate_clip("walk", 300).qpos
    assert len(json.dumps(pack(qpos))) < 2 * qpos.size


def test_the_page_puts_every_capsule_where_mujoco_does(page):
    model = G1.model
    data = mujoco.MjData(model)
    data.qpos[:] = np.random.default_rng(1).uniform(-1, 1, model.nq)
    drawn = page.evaluate("qpos => Figure.capsules(qpos)", data.qpos.tolist())
    mujoco.mj_kinematics(model, data)
    rounded = [mujoco.mjtGeom.mjGEOM_CAPSULE, mujoco.mjtGeom.mjGEOM_SPHERE]
    geoms = np.flatnonzero(np.isin(model.geom_type, np.array(rounded, int)))
    assert len(geoms) == 25
    for geom in geoms:
        radius, half_length, _ = model.geom_size[geom]
        half = half_length * data.geom_xmat[geom].reshape(3, 3)[:, 2]
        ends = data.geom_xpos[geom] + [half, -half]
        assert any(
            shape["radius"] == radius and np.allclose(shape["ends"], order, atol=1e-9)
            for shape in drawn
            for order in (ends, ends[::-1])
        ), model.geom(geom).name


def test_panels_share_a_clock_and_a_short_motion_holds_its_last_pose(page):
    qpos = generate_clip("kick", 200).qpos
    load(page, {"qpos": pack(qpos)}, {"qpos": pack(qpos[:100])}, {"qpos": pack(qpos[:0])})
    pictures = {}
    for frame in (20, 120, 160):
        page.get_by_label("Frame").fill(str(frame))
        pictures[frame] = page.evaluate(PICTURES)
    assert len({shown[0] for shown in pictures.values()}) == 3
    assert pictures[20][1] != pictures[120][1] == pictures[160][1]
    assert "3.22 / 4.00 s" in page.inner_text("body")


def test_play_advances_and_dragging_turns_the_camera(page):
    load(page, {"qpos": pack(generate_clip("wave", 200).qpos)})
    page.get_by_role("button", name="Play").click()
    page.wait_for_function("replay.frame > 5")
    page.get_by_role("button", name="Pause").click()
    before, frame = page.evaluate(PICTURES), page.evaluate("replay.frame")
    page.mouse.move(300, 200)
    page.mouse.down()
    page.mouse.move(400, 200, steps=2)
    page.mouse.up()
    assert page.evaluate(PICTURES) != before
    assert page.evaluate("replay.frame") == frame


def standing(frames, speed=0.0):
    """A robot that stands on the floor, and slides forwards at `speed` m/s."""
    qpos = np.repeat(generate_clip("wave", 50).qpos[:1], frames, axis=0).astype(float)
    qpos[:, 0] += speed * np.arange(frames) / 50
    return qpos


def pictures_at(page, frame):
    page.get_by_label("Frame").fill(str(frame))
    return page.evaluate(PICTURES)


@pytest.mark.parametrize("key", ["Shift+ArrowLeft", "Shift+ArrowDown", "+", "-"])
def test_keys_turn_and_zoom_the_camera(page, key):
    load(page, {"qpos": pack(standing(10))})
    before = page.evaluate(PICTURES)
    page.locator("canvas").press("ArrowLeft")
    assert page.evaluate(PICTURES) == before
    page.locator("canvas").press(key)
    assert page.evaluate(PICTURES) != before


def test_a_ghost_outside_the_picture_is_pointed_to(page):
    places = []
    for speed in (20, -20):
        load(page, {"qpos": pack(standing(51)), "ghost": pack(standing(51, speed))})
        pointer = page.locator(".ghost-pointer")
        assert not pointer.is_visible()
        page.get_by_label("Frame").fill("50")
        assert pointer.is_visible() and pointer.inner_text().endswith("reference, 20.0 m")
        places.append(pointer.bounding_box()["x"])
    assert places[0] < 640 < places[1]  # the camera is on the robot's left


def test_a_wrong_heading_shows(page):
    """The ghosts match, so they are drawn alike only if the panels are seen from one side."""
    ghost, turned = standing(2), standing(2)
    turned[:, 3:7] = (0.5**0.5, 0, 0, 0.5**0.5)
    ghost[:, 1] -= 1.5
    ghost[:, 0] += 0.5
    load(page, *({"qpos": pack(qpos), "ghost": pack(ghost)} for qpos in (standing(2), turned)))
    amber_columns = """[...document.querySelectorAll('canvas')].map((canvas) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
      const amber = [...data.keys()].filter((i) => i % 4 == 0 && data[i] - data[i + 2] > 100);
      return amber.reduce((sum, i) => sum + ((i / 4) % canvas.width), 0) / amber.length;
    })"""
    left, right = page.evaluate(amber_columns)
    assert left == pytest.approx(right, abs=1)


@pytest.mark.parametrize("view", ["Still", "Feet"])
def test_a_sliding_foot_leaves_a_streak_before_a_camera_that_keeps_still(page, view):
    marked_pixels = """[...document.querySelectorAll('canvas')].map((canvas) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
      return data.filter((r, i) => i % 4 == 0 && r > 190 && data[i + 1] < 70).length;
    })"""
    load(page, {"qpos": pack(standing(150))}, {"qpos": pack(standing(150, speed=0.1))})
    page.get_by_label("Camera").select_option(label=view)
    start, end = pictures_at(page, 0), pictures_at(page, 149)
    assert start[0] == end[0] and start[1] != end[1]
    planted, sliding = page.evaluate(marked_pixels)
    assert sliding > 3 * planted and sliding > 50
    viewpoints = page.evaluate(
        """(qpos) => {
          const camera = Object.assign(new ReplayCamera(), { view: replay.view });
          camera.aimAt([qpos]);
          return [0, 149].map((frame) => camera.viewpoint([qpos], frame));
        }""",
        standing(150, speed=0.1).tolist(),
    )
    assert viewpoints[0] == viewpoints[1]


def test_a_streak_is_as_long_as_the_slide_and_a_lifted_foot_leaves_none(page):
    marks = "qpos => new ReplayFootprints(qpos).marks(50)"
    qpos = standing(51, speed=0.1)
    lengths = [mark[-1][0] - mark[0][0] for mark in page.evaluate(marks, qpos.tolist())]
    assert lengths == pytest.approx([0.1] * 4, abs=0.003)
    qpos[:, 2] += 0.05
    assert page.evaluate(marks, qpos.tolist()) == []


def test_a_motion_rests_on_its_last_frame_before_it_loops(page):
    load(page, {"qpos": pack(standing(10))})
    frames = page.evaluate(
        """() => {
          let tick;
          window.requestAnimationFrame = (next) => void (tick = next);
          replay.play();
          return Array.from({ length: 5 }, (_, i) => (tick(250 * i), replay.frame));
        }"""
    )
    assert frames == [0, 9, 9, 9, 0]
