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
def page(tmp_path_factory):
    path = tmp_path_factory.mktemp("replay") / "page.html"
    start = "const replay = new Replay(document.body)"
    path.write_text(f"<!doctype html><body><script>{replay_script()}; {start}</script>")
    with chromium() as browser, visit(browser, path) as page:
        yield page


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
