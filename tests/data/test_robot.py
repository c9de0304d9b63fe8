import mujoco
import numpy as np
import pytest
from common import load_trace, motor_spec, plain_loop
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mjx_eval import find_motions
from mjx_eval.data import rotations
from mjx_eval.data.generate import GENERATORS, generate_clip
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.reference import derive_clip
from mjx_eval.trackers.builtin.twist2 import GAINS


@pytest.mark.parametrize("name", ["asap_walk_level1", "synthetic_supine"])
def test_the_g1_steps_like_the_benchmarks_scene(shared, name):
    trace, _, clip = load_trace("twist2", name)
    theirs = mujoco.MjModel.from_xml_path(str(shared / "robot/scene.xml"))
    runs = []
    for model in (motor_spec().compile(), theirs):
        assert (model.opt.iterations, model.opt.ls_iterations) == (5, 8)
        # Cut short, the solver turns a last-bit difference into 1e-5, which would hide real ones.
        model.opt.iterations, model.opt.ls_iterations, model.opt.tolerance = 100, 100, 1e-14
        frames = plain_loop(model, GAINS, clip.qpos[0], trace["target"][:30])
        runs.append([data.qpos.copy() for data in frames])
    np.testing.assert_allclose(*runs, atol=1e-7)


def test_the_g1_has_the_benchmarks_contact_pairs_and_limits(shared):
    def pairs(model):
        return {
            (frozenset(model.geom(int(g[0])).name for g in (p.geom1, p.geom2)), *p.dim, *p.solref)
            for p in map(model.pair, range(model.npair))
        }

    def last_of_each_pair(model):
        """Two shapes are paired twice, and Warp uses only the later pair."""
        geoms = zip(model.pair_geom1, model.pair_geom2, strict=True)
        names = (frozenset(model.geom(int(geom)).name for geom in pair) for pair in geoms)
        return dict(zip(names, model.pair_dim, strict=True))

    ours, theirs = G1.model, mujoco.MjModel.from_xml_path(str(shared / "robot/scene.xml"))
    assert pairs(ours) == pairs(theirs)
    assert last_of_each_pair(ours) == last_of_each_pair(theirs)
    for field in ("jnt_range", "jnt_actfrcrange", "body_mass", "body_inertia", "dof_armature"):
        np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field))
    for geom in map(ours.geom, range(ours.ngeom)):
        for field in ("size", "pos", "quat"):
            np.testing.assert_allclose(getattr(geom, field), getattr(theirs.geom(geom.name), field))


def test_derived_references_match_the_converters(shared):
    wrong_contacts = []
    for motion in find_motions(shared / "sample"):
        stored = motion.load()
        derived = derive_clip(stored.qpos)
        np.testing.assert_allclose(derived.kpt2gv_pose, stored.kpt2gv_pose, atol=1e-5)
        for field in ("qvel", "kpt_cvel_in_gv", "gv_vel"):
            np.testing.assert_allclose(getattr(derived, field), getattr(stored, field), atol=3e-4)
        wrong_contacts.append(derived.foot_contact != stored.foot_contact)
    assert np.concatenate(wrong_contacts).mean() <= 0.001


@given(st.integers(0, 2**32))
def test_rotations_agree_with_scipy(seed):
    rotation = Rotation.random(8, np.random.default_rng(seed))
    matrix = rotations.quat_to_matrix(1.05 * rotation.as_quat(scalar_first=True))
    euler = np.column_stack([rotations.roll_pitch_of(matrix), rotations.yaw_of(matrix)])
    np.testing.assert_allclose(matrix, rotation.as_matrix(), atol=1e-12)
    np.testing.assert_allclose(euler, rotation.as_euler("xyz"), atol=1e-9)
    np.testing.assert_allclose(rotations.angle_of(matrix), rotation.magnitude(), atol=1e-9)
    pose = rotations.pose_of(matrix, rotation.as_rotvec())
    np.testing.assert_allclose(rotations.inverse(pose), np.linalg.inv(pose), atol=1e-12)


def test_a_pelvis_facing_straight_up_has_the_identity_heading():
    facing_up = np.array([[0.0, 0, -1], [0, 1, 0], [1, 0, 0]])
    np.testing.assert_array_equal(rotations.heading_of(facing_up), np.eye(3))


@pytest.mark.parametrize("kind", GENERATORS)
def test_generated_clips_start_on_the_floor_and_stay_within_the_joint_limits(kind):
    clip, model = generate_clip(kind, 300, seed=3), G1.model
    data = mujoco.MjData(model)
    data.qpos[:] = clip.qpos[0]
    mujoco.mj_kinematics(model, data)
    assert abs(data.site("left_foot").xpos[2]) < 0.01
    low, high = model.jnt_range[1:].T
    assert ((clip.qpos[:, 7:] > low - 0.02) & (clip.qpos[:, 7:] < high + 0.02)).all()
    assert abs(clip.qvel[:, 6:]).max() < 25
