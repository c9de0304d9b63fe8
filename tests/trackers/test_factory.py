"""A user's JAX policy, from package.module:factory and Orbax checkpoints."""

import dataclasses
import sys

import flax.linen as nn
import jax
import numpy as np
import optax
import orbax.checkpoint as orbax
import pytest
from flax.training.train_state import TrainState

from mjx_eval import InputError, load_tracker
from mjx_eval.trackers.checkpoints import restore_weights
from mjx_eval.trackers.fingerprint import fingerprint

FACTORY = """
import numpy as np
from mjx_eval.trackers.builtin import pd
from mjx_eval.trackers.policy.declaration import Policy
from my_lab.settings import SCALE

def make(scale=SCALE):
    policy = Policy(
        observation=["gyro"], gains=pd.GAINS, default_pose=np.zeros(29), action_scale=scale
    )
    return policy.tracker("mine", lambda w, x: x @ w["kernel"], {"kernel": np.zeros((3, 29))})

def from_npy(weights):
    return make(np.load(weights))

def nothing():
    pass
"""


def forget_modules():
    for name in [name for name in sys.modules if name.startswith("my_lab")]:
        del sys.modules[name]


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A package in the current folder."""
    (package := tmp_path / "my_lab").mkdir()
    (package / "policies.py").write_text(FACTORY)
    (package / "settings.py").write_text("SCALE = 0.5")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield package
    forget_modules()


def save(path, tree):
    with orbax.StandardCheckpointer() as checkpointer:
        checkpointer.save(path, tree)
    return path


def test_a_factory_gets_a_checkpoints_weights(lab, cli):
    kernel = np.arange(87.0).reshape(3, 29)
    tracker = load_tracker("my_lab.policies:make", save(lab / "saved", {"kernel": kernel}))
    np.testing.assert_equal(tracker.weights, {"kernel": kernel})
    code, out, _ = cli("inspect", "--tracker", "my_lab.policies:make")
    assert code == 0 and "87 weights" in out


def test_a_factory_with_a_weights_parameter_reads_them_itself(lab):
    np.save(lab / "scale.npy", 0.25)
    assert load_tracker("my_lab.policies:from_npy", lab / "scale.npy").policy.action_scale == 0.25


def test_an_edit_to_the_factory_or_to_what_it_imports_changes_the_runs_identity(lab):
    def files():
        forget_modules()
        tracker = load_tracker("my_lab.policies:make")
        return tracker.files, fingerprint(tracker)

    first = files()
    assert files() == first
    (lab / "settings.py").write_text("SCALE = 0.125")
    second = files()
    (lab / "policies.py").write_text(f"{FACTORY}# edited")
    assert first != second != files()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my_lab.absent:make", "needs the module my_lab.absent"),
        ("my_lab.policies:absent", "has no function absent"),
        ("my_lab.policies:nothing", "returned a NoneType"),
        ("my_lab.policies:from_npy", "from `weights=`"),
        ("my_lab/policies.py", "unknown tracker"),
    ],
)
def test_a_factory_that_gives_no_tracker_is_refused(lab, name, message):
    with pytest.raises(InputError, match=message):
        load_tracker(name)


@pytest.mark.parametrize("name", ["", "..", "../elsewhere", "a\\b"])
def test_a_name_that_is_no_folders_is_refused(name):
    with pytest.raises(InputError, match="also its folder's"):
        dataclasses.replace(load_tracker("pd"), name=name)


def dense_layers(count, value):
    layer = {"kernel": np.full((2, 2), value, np.float32), "bias": np.zeros(2, np.float32)}
    return {f"Dense_{i}": layer for i in range(count)}


@pytest.mark.parametrize(("prefix", "older"), [(None, "9"), ("step", "step_9")])
def test_a_managers_folder_gives_the_parameters_of_its_latest_train_state(tmp_path, prefix, older):
    options = orbax.CheckpointManagerOptions(step_prefix=prefix)
    with orbax.CheckpointManager(tmp_path, options=options) as manager:
        for step in (9, 10):
            params = dense_layers(1, step)
            state = TrainState.create(apply_fn=nn.Dense(2).apply, params=params, tx=optax.adam(1))
            manager.save(step, args=orbax.args.StandardSave(state))
    (tmp_path / "11.orbax-checkpoint-tmp").mkdir()  # still being written
    blank = dense_layers(1, 0)
    np.testing.assert_equal(restore_weights(tmp_path, blank), dense_layers(1, 10))
    earlier = restore_weights(tmp_path / older, {"params": blank})
    np.testing.assert_equal(earlier, {"params": dense_layers(1, 9)})


def test_text_and_numbers_beside_the_weights_do_not_matter(tmp_path):
    weights = {"params": dense_layers(1, 3)}
    with orbax.PyTreeCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "saved", weights | {"run": "baseline", "step": 7})
    np.testing.assert_equal(restore_weights(tmp_path / "saved", weights), weights)


@pytest.mark.parametrize("as_dict", [False, True])
def test_an_nnx_models_parameters_are_restored_without_its_random_keys(tmp_path, as_dict):
    # Flax 0.12.12's NNX cannot be imported beside JAX 0.12.2.
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    form = nnx.to_pure_dict if as_dict else lambda state: state
    saved, blank = (
        nnx.Sequential(nnx.Linear(2, 3, rngs=rngs), nnx.Dropout(0.1, rngs=rngs))
        for rngs in map(nnx.Rngs, (0, 1))
    )
    path = save(tmp_path / "saved", form(nnx.state(saved)))
    restored = restore_weights(path, nnx.state(blank, nnx.Param))
    assert jax.tree.all(jax.tree.map(np.array_equal, restored, nnx.state(saved, nnx.Param)))


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (dense_layers(1, 1), r"Dense_1/bias is absent there and \(2,\) here"),
        (dense_layers(3, 1), r"Dense_2/bias is \(2,\) there and absent here"),
        ({"ema": dense_layers(2, 1), "raw": dense_layers(2, 2)}, "both ema and raw"),
    ],
)
def test_a_checkpoint_that_does_not_say_which_weights_is_refused(tmp_path, saved, message):
    with pytest.raises(InputError, match=message):
        restore_weights(save(tmp_path / "saved", saved), dense_layers(2, 0))


def test_a_folder_that_is_no_whole_checkpoint_is_refused(tmp_path):
    with pytest.raises(InputError, match="not one Orbax checkpoint"):
        restore_weights(tmp_path, dense_layers(1, 0))
    (save(tmp_path / "saved", dense_layers(1, 1)) / "manifest.ocdbt").unlink()
    with pytest.raises(InputError, match="cannot be read"):
        restore_weights(tmp_path / "saved", dense_layers(1, 0))
