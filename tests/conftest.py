import os
import tempfile
from pathlib import Path

import pytest
from browser import chromium
from common import SHARED
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Compiled programs are shared between tests and their subprocesses; downloads are not.
os.environ.setdefault(
    "JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / "build/programs")
)
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


@pytest.fixture(scope="session", autouse=True)
def _empty_cache():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("MJX_EVAL_CACHE", folder)
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real weights, clips and traces, which is not part of the repository."""
    if not (SHARED / "data").is_dir():
        pytest.skip(f"needs the reference data in {SHARED}")
    return SHARED / "data"


@pytest.fixture(scope="session")
def twist2(shared):
    from mjx_eval import load_tracker

    return load_tracker("twist2", shared / "weights/twist2_1017_25k.onnx")


@pytest.fixture(scope="session")
def pd_evaluator():
    """The pd baseline with a small random scorer. Reuse it: each new Evaluator compiles."""
    from common import random_scorer

    from mjx_eval import Evaluator, load_tracker

    return Evaluator(load_tracker("pd"), random_scorer(), lanes=4, save_rollouts=True)


@pytest.fixture
def cli(capsys):
    """Run `mjx-eval` in this process, and return (exit code, stdout, stderr)."""
    from mjx_eval.cli import main

    def run(*words):
        code = main([str(word) for word in words])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def converters_timing(monkeypatch):
    """The benchmark's converter spreads frames from first to last. All else must match it."""
    from mjx_eval.data.motions import decode

    resample = decode._resample

    def evenly(qpos, step, frames):
        return resample(qpos, (len(qpos) - 1) / (frames - 1), frames)

    monkeypatch.setattr(decode, "_resample", evenly)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started
