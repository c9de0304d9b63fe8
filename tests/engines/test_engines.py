import functools
import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import mujoco
import numpy as np
import pytest
from common import TWIST2_TRACES, load_trace, motor_spec, plain_loop, states_before

from mjx_eval import Evaluator, InputError, engines, load_tracker
from mjx_eval.data.clip import Reading, Trace
from mjx_eval.data.generate import generated_motion
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.engines import native
from mjx_eval.engines.interface import Drive, Dynamics
from mjx_eval.engines.scene import Scene
from mjx_eval.scorer.humanscore import features
from mjx_eval.trackers import Gains
from mjx_eval.trackers.builtin import pd
from mjx_eval.trackers.builtin.twist2 import GAINS

SLOW_ON_MJX = ["native", *(pytest.param(e, marks=pytest.mark.slow) for e in ("jax", "warp"))]


def advance(engine, qpos, qvel, gains, targets):
    count = len(qpos)
    per_lane = (np.broadcast_to(gain, (count, 29)) for gain in gains)
    dynamics = Dynamics(*per_lane, np.ones(count), np.zeros(count))
    drive = Drive(np.ones(count, bool), targets, np.zeros((count, 3)))
    state = engine.pack(np.hstack([qpos, qvel, np.zeros_like(qvel)]))
    return jax.device_get(jax.jit(engine.advance)(state, dynamics, drive))


def roomy(name, scene):
    engine = engines.make_engine(name, scene)
    return engine if name == "native" else engine.roomier()


@pytest.mark.parametrize("name", SLOW_ON_MJX)
def test_one_frame_of_physics_matches_the_harness(shared, name):
    traces = [load_trace("twist2", clip) for clip in TWIST2_TRACES]
    before = [states_before(trace, clip) for trace, _, clip in traces]
    qpos, qvel = (np.vstack(arrays) for arrays in zip(*before, strict=True))
    targets, wanted = (np.vstack([t[key] for t, _, _ in traces]) for key in ("target", "qpos"))
    frame = advance(roomy(name, Scene(G1, None, 0.001, 50)), qpos, qvel, GAINS, targets)
    error = abs(frame.reading.qpos - wanted).max(axis=1)
    assert not frame.overflowed.any()
    assert np.median(error) < 3e-5
    assert np.quantile(error, 0.9) < 5e-4
    assert error.max() < (5e-2 if name == "jax" else 5e-3)


@functools.cache
def sensed_at_recorded_states(name):
    """Each trace's readings at the harness's own states: the frame is one step of no length."""
    traces = [load_trace("twist2", clip)[0] for clip in TWIST2_TRACES]
    qpos, qvel, torque = (
        np.vstack([t[key] for t in traces]) for key in ("qpos", "qvel", "last_ctrl")
    )
    scene = Scene(G1, None, 0.001, 50)
    scene.stepping.opt.timestep, scene.steps, scene.digest = 1e-12, 1, "frozen"
    # A stiff motor with a distant target gives exactly its limit, with the target's sign.
    gains, targets = Gains(1e3, 0.0, abs(torque)), qpos[:, 7:] + np.sign(torque)
    reading = advance(roomy(name, scene), qpos, qvel, gains, targets).reading
    ends = np.cumsum([len(trace["qpos"]) for trace in traces])[:-1]
    parts = zip(*(np.split(array, ends) for array in reading), strict=True)
    return {clip: Reading(*part) for clip, part in zip(TWIST2_TRACES, parts, strict=True)}


@pytest.mark.parametrize("clip_name", TWIST2_TRACES)
@pytest.mark.parametrize("name", SLOW_ON_MJX)
def test_every_feature_block_matches_the_harness(shared, name, clip_name):
    trace, _, clip = load_trace("twist2", clip_name)
    reading = sensed_at_recorded_states(name)[clip_name]
    ours = features.rollout_blocks(
        Trace(reading, trace["target"], trace["network_output"][:, :25]), clip
    )
    for block, where in features.columns(features.BLOCK_WIDTHS).items():
        error = abs(ours[block] - trace["features"][:, where])
        if block == "foot_contact":
            assert (error > 0).mean() <= 0.005
        elif block == "foot_force":
            assert np.median(error) < 0.02
            assert np.quantile(error, 0.9) < 1 if name == "jax" else np.quantile(error, 0.99) < 5
        else:
            allowed = 2e-3 if block == "foot_acc" else 2e-4 if "vel" in block else 2e-5
            assert error.max() < allowed, block


@pytest.mark.slow
def test_feet_that_meet_push_each_other_apart_on_warp_as_in_c():
    """Warp's formula for two boxes stands in for its convex kernel."""
    model, scene = motor_spec().compile(), Scene(G1, None, 0.001, 50)
    qpos = np.tile(model.qpos0, (16, 1))
    qpos[:, 2], qpos[:, 7:] = 2, np.random.default_rng(0).normal(0, 0.02, (16, 29))
    boxes = {model.geom(f"{side}_foot_box_collision").id for side in ("left", "right")}
    for pose in qpos:
        data = mujoco.MjData(model)
        data.qpos = pose
        while not any(set(contact.geom) == boxes for contact in data.contact):
            data.qpos[[8, 14]] += -1e-3, 1e-3
            mujoco.mj_forward(model, data)
        pose[:] = data.qpos
    inward = qpos[:, 7:] + 0.2 * (np.eye(29)[7] - np.eye(29)[1])
    ours, theirs = (
        advance(roomy(name, scene), qpos, np.zeros((16, 35)), GAINS, inward).reading.qpos
        for name in ("warp", "native")
    )
    error = abs(ours - theirs).max(axis=1)
    assert error.max() < 5e-3


def foot_forces(model, data):
    forces, wrench = np.zeros((2, 3)), np.zeros(6)
    for i, contact in enumerate(data.contact):
        first, second = (model.geom(geom).name for geom in contact.geom)
        if first == "floor" and "_foot" in second:
            mujoco.mj_contactForce(model, data, i, wrench)
            forces[int(second.startswith("right"))] += wrench[:3]
    return forces


@pytest.mark.parametrize("name", ["native", "jax", "warp"])
def test_each_engine_follows_a_plain_mujoco_loop(name, tmp_path):
    motion = generated_motion("crouch", 20)
    evaluator = Evaluator(load_tracker("pd"), None, engine=name, lanes=1, save_rollouts=True)
    results = evaluator.run([motion], out=tmp_path)
    robot = results.rollout(results.clips[0]).trace.robot
    model, qpos = motor_spec().compile(), motion.load().qpos
    for frame, data in enumerate(plain_loop(model, pd.GAINS, qpos[0], qpos[:, 7:])):
        np.testing.assert_allclose(robot.qpos[frame], data.qpos, atol=5e-4)
    np.testing.assert_allclose(robot.foot_force[-1], foot_forces(model, data), atol=2)
    assert robot.foot_force[-1, :, 0].sum() == pytest.approx(33.741 * 9.81, rel=0.25)
    assert results.provenance["engine"] == name


def test_a_users_scene_is_simulated_with_its_own_damping_and_motor_limits(tmp_path):
    spec = motor_spec()
    for joint in spec.joints[1:]:
        joint.damping[0] = 2
    for motor in spec.actuators:
        motor.ctrlrange = (-6, 6)
    (tmp_path / "scene.xml").write_text(spec.to_xml())
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "scene.xml"))
    motion = generated_motion("crouch", 15)
    evaluator = Evaluator(load_tracker("pd"), None, scene=tmp_path / "scene.xml", lanes=1)
    results = evaluator.run([motion], out=tmp_path / "run")
    qpos = motion.load().qpos
    wanted = [data.qpos.copy() for data in plain_loop(model, pd.GAINS, qpos[0], qpos[:, 7:])]
    np.testing.assert_allclose(
        results.rollout(results.clips[0]).trace.robot.qpos, wanted, atol=1e-5
    )
    assert results.provenance["off_protocol"] == {"scene": "scene.xml"}


def test_a_scene_without_a_needed_site_is_refused_by_its_name(tmp_path):
    spec = motor_spec()
    spec.site("left_foot").name = "heel"
    (tmp_path / "scene.xml").write_text(spec.to_xml())
    with pytest.raises(InputError, match="site named 'left_foot'"):
        Scene(G1, tmp_path / "scene.xml", 0.001, 50)


@pytest.fixture
def accelerator(monkeypatch):
    """Pretend that JAX has this device, and that MJX engines are C MuJoCo under their names."""

    def pretend(platform, kind, wrong=()):
        def make_engine(name, scene):
            if name in wrong:
                scene = Scene(G1, None, 0.001, 50)
                scene.stepping.opt.gravity[2], scene.digest = -8, "light"
            engine = engines.NativeEngine(scene)
            engine.name = name
            return engine

        real, device = jax.local_devices, SimpleNamespace(platform=platform, device_kind=kind)
        monkeypatch.setattr(jax, "local_devices", lambda **k: real(**k) if k else [device])
        monkeypatch.setattr(engines, "make_engine", make_engine)

    return pretend


@pytest.mark.parametrize(
    ("platform", "kind", "wrong", "taken"),
    [
        ("cpu", "cpu", (), "native"),
        ("tpu", "TPU v5 lite", (), "jax"),
        ("gpu", "AMD Instinct MI300X", (), "jax"),
        ("gpu", "NVIDIA H100", (), "warp"),
        ("gpu", "NVIDIA H100", ("warp",), "jax"),
        ("gpu", "NVIDIA H100", ("warp", "jax"), "native"),
    ],
)
def test_auto_takes_the_best_engine_that_passes_its_check(
    accelerator, platform, kind, wrong, taken
):
    accelerator(platform, kind, wrong)
    engine, reason = engines.choose_engine("auto", Scene(G1, None, 0.001, 50))
    assert engine.name == taken
    assert all(f"{name} failed its check" in reason for name in wrong)


def test_an_engine_that_was_asked_for_is_not_used_if_it_fails_its_check(accelerator):
    accelerator("gpu", "NVIDIA H100", ("warp",))
    with pytest.raises(InputError, match="warp failed its check"):
        engines.choose_engine("warp", Scene(G1, None, 0.001, 50))


@pytest.mark.parametrize("name", [pytest.param("jax", marks=pytest.mark.slow), "warp", "sparse"])
def test_mjx_engines_pass_the_check_against_c(name):
    from mjx_eval.engines import mjx

    scene = Scene(G1, None, 0.001, 50)
    if name == "sparse":  # as on a TPU
        engine = mjx.JaxEngine(scene, platform="tpu")
        assert all(mjx.mjx.is_sparse(model) for model in engine._models)
    else:
        engine = engines.make_engine(name, scene)
    errors = engines.check_against_c(engine, scene)
    assert errors["qpos"] < 2e-4
    assert errors["foot_force"] < 2


@pytest.mark.parametrize("name", ["jax", "warp"])
def test_a_clip_that_overflows_is_run_again_and_not_failed(name, monkeypatch, pd_evaluator):
    from mjx_eval.engines import mjx, scene

    monkeypatch.setattr(scene, "JAX_CONTACT_SLOTS", 5)
    monkeypatch.setattr(mjx.WarpEngine, "_CONSTRAINTS_PER_LANE", 40)
    motions = [generated_motion("lift", 20)]
    results = Evaluator(load_tracker("pd"), None, engine=name).run(motions)
    assert results.provenance["usage"]["reruns"] == 1
    assert results.overall.success_count == 1
    assert results.overall.mpjpe == pytest.approx(pd_evaluator.run(motions).overall.mpjpe, rel=0.01)


@pytest.mark.parametrize(("cuda", "said"), [((12, 8), "only CUDA 12.8"), (None, "finds none")])
def test_an_old_driver_is_named_before_warp_meets_it(monkeypatch, cuda, said):
    import warp

    gpu = SimpleNamespace(platform="gpu", device_kind="NVIDIA A100")
    monkeypatch.setattr(jax, "local_devices", lambda: [gpu])
    monkeypatch.setattr(warp, "get_cuda_driver_version", lambda: cuda)
    with pytest.raises(InputError, match=f"driver R580 or newer, and .*{said}"):
        engines.choose_engine("warp", Scene(G1, None, 0.001, 50))


def test_warp_says_when_it_compiles_and_not_when_it_loads_its_cache(tmp_path):
    (tmp_path / "one_kernel.py").write_text("""
import logging, warp
from mjx_eval.engines.warp_runtime import report_compilation
logging.basicConfig(level="INFO")
report_compilation()
@warp.kernel
def fill(values: warp.array[float]):
    values[warp.tid()] = 1.0
warp.launch(fill, 1, [warp.zeros(1, device="cpu")], device="cpu")
""")
    first, second = (
        subprocess.run(
            [sys.executable, tmp_path / "one_kernel.py"],
            env=os.environ | {"WARP_CACHE_PATH": str(tmp_path / "cache")},
            capture_output=True,
            text=True,
            check=True,
        )
        for _ in range(2)
    )
    assert "Warp is compiling" in first.stderr
    assert "compiling" not in second.stderr
    assert first.stdout == second.stdout == ""


def test_an_error_in_c_mujocos_callback_reaches_the_caller_as_it_was(pd_evaluator, monkeypatch):
    def fail(*_):
        raise MemoryError("no room for the batch")

    motions = [generated_motion("wave", 60)]
    with monkeypatch.context() as patch:
        patch.setattr(native._Simulator, "frame", fail)
        with pytest.raises(MemoryError, match="no room for the batch"):
            pd_evaluator.run(motions)
    assert pd_evaluator.run(motions).overall.valid == 1


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="JAX 0.11 caches no callback")
def test_a_cached_native_program_calls_the_scene_of_its_own_run(tmp_path):
    """The two scenes differ only in a value that the program never sees."""
    script = """
import sys, mjx_eval
from mjx_eval.data.generate import generated_motion
run = mjx_eval.evaluate("pd", [generated_motion("wave", 5)], scorer=None, scene=sys.argv[1])
print(run.overall.mpjpe)
"""
    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "programs")}
    found = []
    for gravity in (-9.81, -3):
        spec = motor_spec()
        spec.option.gravity[2] = gravity
        (tmp_path / "scene.xml").write_text(spec.to_xml())
        words = [sys.executable, "-c", script, tmp_path / "scene.xml"]
        found.append(float(subprocess.check_output(words, env=os.environ | cache)))
        assert len(list((tmp_path / "programs").glob("jit__block*"))) == 1
    assert found[1] < found[0]
