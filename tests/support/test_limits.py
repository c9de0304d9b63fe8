"""Input that would end in a traceback, or never end, gets a message that names its cause."""

import io
import os
import subprocess
import sys
import zipfile

import jax
import numpy as np
import onnx
import pytest
from common import save_clip
from onnx_models import Builder

from mjx_eval import InputError, Settings, load_scorer, load_tracker
from mjx_eval.data.generate import generate_clip
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.engines.scene import Scene
from mjx_eval.results.stored_rollout import StoredRollout
from mjx_eval.studies.sweep_plan import read_axes

POLICY = """
onnx = "p.onnx"
joints = "mujoco"
default_pose = 0
kp = 50
kd = 1
observation = ["gyro"]
action = { scale = 0.25 }
"""
HUGE = [10**6, 10**5]


def policy(folder, extra=lambda b, y: y, damage=lambda model: None):
    b = Builder(17)
    b.save(folder / "p.onnx", extra(b, b.MatMul(b.input("obs", [1, 3]), b.weight(3, 29))))
    model = onnx.load(folder / "p.onnx")
    damage(model)
    onnx.save(model, folder / "p.onnx")
    (folder / "p.toml").write_text(POLICY)
    return folder / "p.toml"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda m: m.graph.initializer[0].dims.append(7), "dims of .* do not fit"),
        (lambda m: m.graph.initializer[0].dims.append(-1), "dims of .* do not fit"),
        (lambda m: setattr(m.graph.initializer[0], "data_type", 99), "unknown data type 99"),
        (lambda m: setattr(m.graph.input[0].type.tensor_type, "elem_type", 77), "data type 77"),
    ],
)
def test_a_damaged_onnx_tensor_is_named(tmp_path, damage, cause):
    assert load_tracker(policy(tmp_path)).name == "p"
    with pytest.raises(InputError, match=cause):
        load_tracker(policy(tmp_path, damage=damage))


@pytest.mark.parametrize(
    "huge",
    [
        lambda b, y: b.ConstantOfShape(HUGE),
        lambda b, y: b.ConstantOfShape(b.Mul([1000, 100], [1000, 1000])),
        lambda b, y: b.Tile(y, HUGE),
        lambda b, y: b.Expand(y, [*HUGE, 29]),
        lambda b, y: b.Range(0.0, 1e11, 1.0),
    ],
)
def test_an_onnx_node_that_asks_for_hundreds_of_gib_is_refused(tmp_path, huge):
    with pytest.raises(InputError, match="past the limit"):
        load_tracker(policy(tmp_path, lambda b, y: b.Add(y, b.ReduceSum(huge(b, y), keepdims=0))))


@pytest.mark.parametrize(
    "load", [load_scorer, StoredRollout.load, lambda p: load_tracker("mini", p)]
)
def test_an_npz_header_that_asks_for_hundreds_of_gib_is_refused(tmp_path, load):
    header = {"descr": "<f4", "fortran_order": False, "shape": tuple(HUGE)}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("qpos.npy", content.getvalue())
    with pytest.raises(InputError, match="limit of 2 GiB"):
        load(tmp_path / "huge.npz")


@pytest.mark.parametrize("load", [load_tracker, read_axes])
def test_toml_nested_5000_deep_is_refused(tmp_path, load):
    (tmp_path / "deep.toml").write_text(f"observation = {'[' * 5000}{']' * 5000}")
    with pytest.raises(InputError, match="nested"):
        load(tmp_path / "deep.toml")


def test_rows_nested_5000_deep_are_refused(tmp_path):
    rows = "".join(f'r{i + 1} = ["r{i}"]\n' for i in range(5000))
    text = POLICY.replace('["gyro"]', '["r5000"]') + f'[rows]\nr0 = ["gyro"]\n{rows}'
    policy(tmp_path).write_text(text)
    with pytest.raises(InputError, match="nested 50 deep"):
        load_tracker(tmp_path / "p.toml")


def test_absurd_lanes_and_physics_steps_are_refused():
    with pytest.raises(InputError, match="1 to 16,384"):
        Settings(lanes=100_000_000)
    with pytest.raises(InputError, match="1e-09 s is too short"):
        Scene(G1, None, 1e-9, 50)


def in_a_process(script, folder, **env):
    env = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")} | env
    words = [sys.executable, "-c", script]
    done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    return done.stdout + done.stderr


def test_a_full_temporary_folder_is_named_and_no_clip_is_blamed(tmp_path):
    np.savez(tmp_path / "a.npz", qpos=generate_clip("wave", 500).qpos)
    script = """
import resource, mjx_eval.cli, mjx_eval.data.motions
resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
mjx_eval.cli.main(["check", "a.npz"])
"""
    said = in_a_process(script, tmp_path, TMPDIR=str(tmp_path))
    assert said.startswith(f"mjx-eval: cannot write to the temporary folder {tmp_path}")
    assert said.count("\n") == 1


def test_a_run_after_a_fork_is_refused_and_does_not_hang(tmp_path):
    script = """
import os, mjx_eval
evaluator = mjx_eval.Evaluator(mjx_eval.load_tracker("pd"), None)
if not os.fork():
    try:
        evaluator.run("demo")
    except mjx_eval.InputError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert 'get_context("spawn")' in in_a_process(script, tmp_path)


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="JAX 0.11 caches no callback")
def test_a_program_that_was_cut_short_in_the_cache_is_written_again(tmp_path):
    save_clip(tmp_path / "a.npz", generate_clip("wave", 5))
    script = "import mjx_eval; print(mjx_eval.evaluate('pd', 'a.npz', lanes=1).overall.mpjpe)"
    first = in_a_process(script, tmp_path, MJX_EVAL_CACHE="cache")
    (entry,) = tmp_path.glob("cache/programs/jit__block*")
    os.truncate(entry, size := entry.stat().st_size // 2)
    assert in_a_process(script, tmp_path, MJX_EVAL_CACHE="cache") == first
    assert entry.stat().st_size > 1.5 * size
