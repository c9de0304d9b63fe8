import json
import subprocess
import sys

import numpy as np
import pytest
from common import motor_spec, save_clip

from mjx_eval import InputError, Results, find_motions
from mjx_eval.cli import COMMANDS
from mjx_eval.data.generate import generate_clip


@pytest.fixture
def clip_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("not a model")
    return save_clip(tmp_path / "clip.npz", generate_clip("wave", 10))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run --tracker pd --motions gone.npz", "gone.npz does not exist"),
        ("run --tracker twist3 --motions clip.npz", "twist2"),
        ("run --tracker twist2 --motions clip.npz", "--weights"),
        ("run --tracker twist2 --weights notes.txt --motions clip.npz", "notes.txt is not"),
        ("run --tracker pd --motions clip.npz --scorer notes.txt", "notes.txt cannot be read"),
        ("run --tracker pd --motions clip.npz --scene notes.txt", "notes.txt is not"),
        ("run --tracker pd --motions clip.npz --out notes.txt --scorer none", "notes.txt"),
        ("run --tracker pd --motions clip.npz --lanes 0", "--lanes"),
        ("walk", "unknown command"),
    ],
)
def test_bad_input_gives_one_line_with_its_cause(cli, clip_file, words, cause):
    code, out, err = cli(*words.split())
    (line,) = (line for line in err.splitlines() if not line.startswith("engine: "))
    assert (code, out) == (2, "")
    assert cause in line


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--motions x --speed 3", "--speed"),
        ("--motions x --engine bullet", "native"),
        ("", "--motions"),
    ],
)
def test_a_wrong_flag_is_named(cli, words, cause):
    code, out, err = cli("run", "--tracker", "pd", *words.split())
    assert (code, out) == (2, "")
    assert cause in err


def test_the_library_names_an_argument_where_the_command_names_its_flag(cli, tmp_path):
    np.save(tmp_path / "walk.npy", generate_clip("walk", 10).qpos)
    with pytest.raises(InputError, match="give `fps=`, or"):
        find_motions(tmp_path)
    assert "give --fps, or" in cli("convert", tmp_path, "--out", tmp_path / "out")[2]
    assert "give --fps, or" in cli("check", tmp_path)[1]


def test_another_trackers_weights_are_refused(cli, clip_file, shared):
    weights = shared / "stand-ins/hgpt.onnx"
    code, _, err = cli("run", "--tracker", "twist2", "--weights", weights, "--motions", clip_file)
    assert code == 2
    assert "not a TWIST2 policy" in err
    assert err.count("\n") == 1


def test_help_imports_neither_jax_nor_mujoco():
    script = f"""
import contextlib, sys
from mjx_eval.cli import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {{"jax", "mujoco", "numpy"}} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--termination" in done.stdout


def test_the_demo_needs_no_files(cli, tmp_path):
    code, out, err = cli("demo", "--out", tmp_path)
    assert code == 0
    assert all(
        name in out for name in ("Daily", "HighlyDynamic", "Interaction", "Ground", "Overall")
    )
    assert "HumanScore" not in " ".join(out.split()).replace("be compared with HumanScore", "")
    assert "engine: native" in err
    assert "ProxyScore" in out
    assert (tmp_path / "report.html").exists()
    pd, mini = (Results.load(tmp_path / name) for name in ("pd", "mini"))
    assert mini.families["Daily"].success_rate == 1 > pd.families["Daily"].success_rate


def test_a_command_line_of_the_reference_harness_works(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["Daily/a.npz", "Daily/a_flipped.npz", "Ground/b.npz", "Daily/c.npz", "Daily/d.npz"]
    for name in names:
        save_clip(tmp_path / "motions" / name, generate_clip("wave", 10))
    manifest = [{"path": name, "category": name.split("/")[0]} for name in names]
    (tmp_path / "test.json").write_text(json.dumps(manifest))
    (tmp_path / "scene.xml").write_text(motor_spec().to_xml())
    words = """run --tracker pd --mocap_path motions --test_json test.json --rm_checkpoint proxy
        --termination_metric trunk --xml_path scene.xml --categories Daily --max_trajs 2
        --skip_flipped --output_json out/pd.json --workers 8 --device cpu --rollout_dir rollouts"""
    code, _, err = cli(*words.split())
    assert code == 0, err
    written = json.loads((tmp_path / "out/pd.json").read_text())
    assert [row["file_name"] for row in written["per_trajectory"]] == ["a.npz", "c.npz"]
    assert written["termination_metric"] == "trunk"
    assert written["provenance"]["off_protocol"] == {"scene": "scene.xml"}
    assert written["provenance"]["scorer"]["label"] == "ProxyScore"
    assert len(list((tmp_path / "rollouts").rglob("*.meta.json"))) == 2
