"""TWIST2, GMT, SONIC and Humanoid-GPT against the reference harness, and their importers."""

import functools
import itertools
import shutil

import jax
import numpy as np
import onnx
import onnx_models
import onnxruntime
import pytest
from common import (
    SHARED,
    TWIST2_TRACES,
    load_trace,
    motor_spec,
    observations,
    plain_loop,
    states_before,
)

from mjx_eval import Clip, Evaluator, InputError, Motion, load_tracker
from mjx_eval.data.downloads.catalogue import find_download
from mjx_eval.trackers.builtin import sonic
from mjx_eval.trackers.onnx.file import OnnxFile
from mjx_eval.trackers.policy.layout import wrapped_frames

# the trace's name -> the tracker's, and its weights
WEIGHTS = {
    "twist2": ("twist2", "weights/twist2_1017_25k.onnx"),
    "gmt": ("gmt", "stand-ins/gmt.pt"),
    "hgpt": ("hgpt", "stand-ins/hgpt.onnx"),
    "sonic": ("sonic-1.0", "stand-ins/sonic"),
    "sonic_v1_1": ("sonic-1.1", "stand-ins/sonic_v1_1"),
}
STAND_INS = [name for name in WEIGHTS if name != "twist2"]
KICK = "asap_kick_level2"
TRACES = [("twist2", clip) for clip in TWIST2_TRACES] + [(name, KICK) for name in STAND_INS]
ACTION_FEATURE = slice(84, 109)


@functools.cache
def loaded(name):
    return load_tracker(WEIGHTS[name][0], SHARED / "data" / WEIGHTS[name][1])


def replay(tracker, trace, clip):
    """In each recorded state: the network's input and output, and the recorded output's action."""

    def frame(memory, recorded):
        observation, output = recorded
        inputs, centre, _ = tracker.policy.observe(memory, observation)
        _, memory = tracker.step(tracker.weights, memory, observation)
        action = tracker.policy.action(output, centre)
        return memory._replace(last_action=output), (inputs, memory.last_action, action)

    seen = observations(tracker, clip, *states_before(trace, clip))
    return jax.lax.scan(frame, tracker.init(None), (seen, trace["network_output"]))[1]


def close(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)


def weight_count(tracker):
    return sum(array.size for array in jax.tree.leaves(tracker.weights))


@pytest.mark.parametrize(("name", "clip"), TRACES)
def test_observation_output_target_and_action_feature_match_the_harness(shared, name, clip):
    trace, _, clip = load_trace(name, clip)
    inputs, output, action = replay(loaded(name), trace, clip)
    same_tokens = np.ones(len(output), bool)
    if "token" in trace:
        close(inputs["encoder"], trace["encoder_obs"], 2e-5)
        close(inputs["decoder"], trace["obs"][:, 64:], 2e-5)
        encoder, weights = sonic._port_encoder(
            OnnxFile(shared / WEIGHTS[name][1] / "model_encoder.onnx")
        )
        tokens = jax.jit(jax.vmap(encoder.apply, (None, 0)))(weights, inputs["encoder"])
        levels_off = np.round(16 * abs(tokens - trace["token"]))
        assert levels_off.max() <= 1 and levels_off.mean() <= 1e-3
        same_tokens = ~levels_off.any(axis=1)
    else:
        close(inputs, trace["obs"], 2e-5)
    close(output[same_tokens], trace["network_output"][same_tokens], 5e-5)
    close(action.target, trace["target"], 1e-6)
    close(action.output[:, :25], trace["features"][:, ACTION_FEATURE], 1e-6)


@pytest.mark.parametrize(("name", "clip"), TRACES)
def test_the_gains_give_the_harnesss_torques_and_poses(shared, name, clip):
    """The traces come from MuJoCo 3.11, on which every frame's torques agree to 1e-6.

    In many frames its line search ran out of the scene's 8 iterations, where later versions
    reach the optimum. Those frames can only be held to the tolerances of the physics.
    """
    trace, _, clip = load_trace(name, clip)
    gains, frames = loaded(name).gains, []
    loop = plain_loop(motor_spec().compile(), gains, clip.qpos[0], trace["target"])
    for frame, data in enumerate(loop):
        frames.append((data.ctrl.copy(), data.qpos.copy()))
        data.qpos, data.qvel = trace["qpos"][frame], trace["qvel"][frame]
    torque, qpos = map(np.array, zip(*frames, strict=True))
    drift = abs(qpos - trace["qpos"]).max(axis=1)
    np.testing.assert_array_less(np.quantile(drift, [0.5, 0.9, 1]), [3e-5, 5e-4, 5e-3])
    exact = abs(torque - trace["last_ctrl"]).max(axis=1) < 1e-6
    assert exact.mean() > 0.25
    # Each joint is below its limit in an exact frame, so each kp and kd is proved.
    assert (abs(torque[exact]) < gains.limit).any(axis=0).all()
    np.testing.assert_equal(abs(torque) >= gains.limit, abs(trace["last_ctrl"]) >= gains.limit)
    assert (abs(trace["last_ctrl"]) <= gains.limit).all()


def closed_loop(name, engine, folder):
    """Its first frames, before the chaos of the loop sets in."""
    trace, _, clip = load_trace(name, KICK)
    frames = len(clip.qpos) if engine == "native" else 100  # GMT looks 95 ahead
    motion = Motion.of(Clip(*(array[:frames] for array in clip)), "kick")
    evaluator = Evaluator(loaded(name), None, engine=engine, lanes=1, save_rollouts=True)
    results = evaluator.run([motion], out=folder)
    ours = results.rollout(results.clips[0]).trace
    assert len(ours.target) == frames and np.isfinite(ours.robot.qpos).all()
    close(ours.action[0], trace["features"][0, ACTION_FEATURE], 5e-5)
    close(ours.action[:4], trace["features"][:4, ACTION_FEATURE], 2e-2)
    close(ours.robot.qpos[:4], trace["qpos"][:4], 5e-3)


@pytest.mark.parametrize("name", ["gmt", "hgpt", "sonic_v1_1"])
def test_the_closed_loop_follows_the_harness(shared, name, tmp_path):
    closed_loop(name, "native", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", STAND_INS)
@pytest.mark.parametrize("engine", ["jax", "warp"])
def test_the_closed_loop_follows_the_harness_on_mjx(shared, name, engine, tmp_path):
    closed_loop(name, engine, tmp_path)


def test_gmts_frames_are_rounded_as_the_harness_rounds_them():
    for length in (2, 37, 167, 4800):
        expected = [
            [min(int((t + ahead) * 0.02 % (length * 0.02) / 0.02), length - 1) for ahead in (1, 95)]
            for t in range(length)
        ]
        assert wrapped_frames(length, [1, 95], 0.02).tolist() == expected


def test_gmt_at_its_real_size_has_the_published_number_of_values(tmp_path):
    tracker = load_tracker(
        "gmt", onnx_models.gmt_file(tmp_path / "a.pt", onnx_models.gmt_storages())
    )
    assert weight_count(tracker) == 2_052_271 + 2 * 2154  # and the normaliser's mean and std


def linear_weights(*widths):
    return sum((before + 1) * after for before, after in itertools.pairwise(widths))


def test_hgpt_at_its_real_size_runs_as_the_flax_port(tmp_path, caplog):
    tracker = load_tracker("hgpt", onnx_models.hgpt_file(tmp_path / "hgpt.onnx"))
    assert weight_count(tracker) == linear_weights(136, 2048, 1024, 512, 29) == 2_918_429
    assert not caplog.records


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_sonic_at_its_real_size_runs_as_the_flax_port(tmp_path, caplog, version):
    tracker = load_tracker("sonic", onnx_models.sonic_folder(tmp_path, version))
    decoder = linear_weights(994, *onnx_models.SONIC_DECODERS[version], 29)
    assert weight_count(tracker) == linear_weights(640, 2048, 1024, 512, 512, 64) + decoder
    assert tracker.name == f"sonic-{version}" and not caplog.records
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(
    "change",
    [
        lambda arrays: arrays[:-1],
        lambda arrays: [*arrays, arrays[0]],
        lambda arrays: arrays[8:16] + arrays[:8] + arrays[16:],
        lambda arrays: [*arrays[:18], arrays[18][:, 1:], *arrays[19:]],
        lambda arrays: [*arrays[:26], arrays[26][1:], arrays[27][1:], *arrays[28:]],
        lambda arrays: [*arrays[:28], *arrays[29:], arrays[28]],
    ],
    ids=["one short", "one over", "encoders swapped", "broken chain", "22 outputs", "count last"],
)
def test_gmt_storages_that_do_not_chain_are_refused(tmp_path, change):
    path = onnx_models.gmt_file(tmp_path / "a.pt", change(onnx_models.gmt_storages()))
    with pytest.raises(InputError, match="not a GMT policy"):
        load_tracker("gmt", path)


def with_tanh(source, path):
    """The same weights in a graph with another activation."""
    model = onnx.load(source)
    next(node for node in model.graph.node if node.op_type == "Sigmoid").op_type = "Tanh"
    onnx.save(model, path)
    return path


def test_a_twist2_file_with_the_same_weights_in_another_graph_is_refused(shared, tmp_path):
    with pytest.raises(InputError, match="outputs differ"):
        load_tracker("twist2", with_tanh(shared / WEIGHTS["twist2"][1], tmp_path / "changed.onnx"))


def run_onnx(path, rows):
    session = onnxruntime.InferenceSession(path)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: np.array([row])})[0] for row in rows])


def test_sonic_files_that_do_not_fit_the_port_run_as_they_are(shared, tmp_path, caplog):
    encoder, decoder = (
        with_tanh(shared / WEIGHTS["sonic"][1] / name, tmp_path / name) for name in sonic._FILES
    )
    trace, _, clip = load_trace("sonic", KICK)
    inputs, output, _ = replay(load_tracker("sonic", tmp_path), trace, clip)
    assert caplog.text.count("does not fit the Flax port") == 2
    tokens = run_onnx(encoder, np.asarray(inputs["encoder"]))
    errors = abs(output - run_onnx(decoder, np.hstack([tokens, inputs["decoder"]]))).max(axis=1)
    assert np.quantile(errors, 0.95) < 5e-5  # the rest may have a token one level off


def test_hgpts_transformer_gets_its_last_frames_with_the_first_repeated(shared, tmp_path, caplog):
    path = onnx_models.transformer_policy(tmp_path / "transformer.onnx", frames=5)
    trace, _, clip = load_trace("hgpt", KICK)
    _, output, _ = replay(load_tracker("hgpt", path), trace, clip)
    assert "translated to JAX" in caplog.text
    frames = (np.arange(len(output))[:, None] + np.arange(-4, 1)).clip(min=0)
    close(output, run_onnx(path, trace["obs"][frames]), 2e-4)


@pytest.mark.parametrize(
    ("name", "weights", "message"),
    [
        ("gmt", "stand-ins/hgpt.onnx", "not a GMT policy"),
        ("gmt", "stand-ins/humanscore_small.pt", "not a GMT policy"),
        ("gmt", "stand-ins", "not a GMT policy"),
        ("twist2", "stand-ins/hgpt.onnx", "not a TWIST2 policy"),
        ("hgpt", "stand-ins/gmt.pt", "not an ONNX file"),
        ("hgpt", "formats/refuse/git_lfs_pointer.pkl", "not an ONNX file"),
        ("hgpt", "weights/g1_yahmp.onnx", "takes 1727 values, and the observation has 136"),
        ("sonic", "stand-ins/sonic/model_encoder.onnx", "not a folder with model_encoder.onnx"),
        ("sonic-1.1", "stand-ins/sonic", "sonic-1.0's, not sonic-1.1's"),
    ],
)
def test_another_trackers_weights_are_refused(shared, name, weights, message):
    with pytest.raises(InputError, match=message):
        load_tracker(name, shared / weights)


def test_the_harnesss_flags_name_the_weights(shared, cli):
    code, out, _ = cli("inspect", "--tracker", "gmt", "--policy", shared / "stand-ins/gmt.pt")
    assert code == 0 and "2154 values" in out
    encoder, decoder = (shared / "stand-ins/sonic_v1_1" / name for name in sonic._FILES)
    code, out, _ = cli("inspect", "--tracker", "sonic", "--encoder", encoder, "--decoder", decoder)
    assert code == 0 and "sonic-1.1" in out
    code, _, err = cli("inspect", "--tracker", "sonic", "--encoder", decoder, "--decoder", encoder)
    assert code == 2 and "takes 994 values" in err
    code, _, err = cli("inspect", "--tracker", "sonic", "--encoder", encoder)
    assert code == 2 and "both --encoder and --decoder" in err


def test_weights_come_from_the_cache_once_fetched(tmp_path, monkeypatch):
    monkeypatch.setenv("MJX_EVAL_CACHE", str(tmp_path))
    with pytest.raises(InputError, match="mjx-eval fetch hgpt"):
        load_tracker("hgpt")
    path = find_download("hgpt").path
    path.parent.mkdir(parents=True)
    onnx_models.hgpt_file(path, hidden=(8, 8, 8))
    assert list(load_tracker("hgpt").files) == [path.name]
