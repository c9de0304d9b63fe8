import argparse
import collections
import gzip
import io
import os
import pickle
import sys
import tracemalloc
import types
import zipfile
from pathlib import PurePosixPath, PureWindowsPath

import joblib
import motion_writers as write
import numpy as np
import pytest

from mjx_eval import InputError, find_motions
from mjx_eval.support import limits
from mjx_eval.support.array_files import load_pickle
from mjx_eval.support.torch_file import load_torch_file


class Call:
    """Unpickles by calling a function."""

    def __init__(self, function, *arguments):
        self.reduced = function, arguments

    def __reduce__(self):
        return self.reduced


@pytest.fixture
def torch_save(monkeypatch):
    """Writes as torch.save does. `tensor(storage, offset, shape, stride)` makes what it saves."""
    for module in ("torch", "torch._utils"):
        monkeypatch.setitem(sys.modules, module, types.ModuleType(module))
    storage_type = sys.modules["torch"].FloatStorage = type(
        "FloatStorage", (), {"__module__": "torch"}
    )
    rebuild = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})
    sys.modules["torch._utils"]._rebuild_tensor_v2 = rebuild

    def save(path, make):
        storage = np.arange(6, dtype="<f4")

        class Pickler(pickle.Pickler):
            def persistent_id(self, value):
                return ("storage", storage_type, "0", "cpu", 6) if value is storage else None

        index = io.BytesIO()
        Pickler(index, 2).dump(make(lambda *view: Call(rebuild, storage, *view, False, {})))
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("best/data.pkl", index.getvalue())
            archive.writestr("best/data/0", storage.tobytes())
        return path

    return save


@pytest.mark.parametrize("kind", ["pickle", "joblib", "joblib object array", "npz", "checkpoint"])
def test_no_file_can_run_code(tmp_path, torch_save, kind):
    marker, path = tmp_path / "ran", tmp_path / "m.pkl"
    code = Call(os.mkdir, str(marker))
    clip = write.gmr_arrays(write.random_motion(0), 30)
    if kind == "pickle":
        path.write_bytes(pickle.dumps(clip | {"note": code}))
    elif kind == "npz":
        path = write.npz(
            tmp_path / "m.npz", qpos=write.random_motion(0), fps=np.array(code, object)
        )
    elif kind == "checkpoint":
        torch_save(path, lambda _: {"model": code})
    else:
        joblib.dump(
            clip | {"note": np.array([code]) if "array" in kind else code}, path, compress=3
        )
    with pytest.raises(InputError, match=r"needs \w+\.mkdir, and only arrays"):
        (load_torch_file if kind == "checkpoint" else find_motions)(path)
    assert not marker.exists()


def test_bytes_cannot_be_passed_off_as_objects(tmp_path):
    scalar = np.float64(0).__reduce__()[0]
    for forged in (Call(scalar, np.dtype(object), b"A" * 8), np.zeros(1, [("a", object)])):
        (tmp_path / "m.pkl").write_bytes(pickle.dumps(forged))
        with pytest.raises(InputError, match="cannot be read as a pickle"):
            load_pickle(tmp_path / "m.pkl")


SAVERS = {
    **{
        f"protocol {n}": lambda value, path, n=n: path.write_bytes(pickle.dumps(value, n))
        for n in range(2, 6)
    },
    **{
        f"joblib {how}": lambda value, path, how=how: joblib.dump(value, path, compress=how)
        for how in (0, "zlib", "gzip", "bz2", "xz", "lzma")
    },
}


@pytest.mark.parametrize("how", SAVERS)
def test_arrays_load_as_they_were_saved(tmp_path, how):
    plain = np.random.default_rng(0).normal(size=(3000, 4, 3))
    saved = {
        "plain": plain,
        "again": plain,
        "fortran": np.asfortranarray(plain),
        "turned": plain.transpose(1, 0, 2),
        "big-endian": plain.astype(">f4"),
        "empty": np.zeros((0, 3)),
        "names": np.array(["pelvis", "é"]),
        "objects": np.array(["a", "b"], object),
        "scalar": np.float32(29.5),
        "lists": [[1.5, 2], [3, 4]],
    }
    SAVERS[how](collections.OrderedDict(saved), tmp_path / "m.pkl")
    loaded = load_pickle(tmp_path / "m.pkl")
    assert loaded.keys() == saved.keys()
    for key, value in saved.items():
        np.testing.assert_array_equal(loaded[key], value)


def test_a_checkpoints_extras_become_plain_values(tmp_path, torch_save):
    args = argparse.Namespace(a=PurePosixPath("/x/y"), b=PureWindowsPath("C:/x"), c={1})
    path = torch_save(
        tmp_path / "best.pt",
        lambda tensor: {"w": tensor(1, (2, 2), (1, 3)), "args": args, "loss": np.float64(0.5)},
    )
    loaded = load_torch_file(path)
    assert loaded.pop("w").tolist() == [[1, 4], [2, 5]]
    assert loaded == {"args": {"a": "/x/y", "b": "C:\\x", "c": [1]}, "loss": 0.5}


@pytest.mark.parametrize(
    ("view", "cause"),
    [
        ((4, (3,), (1,)), "outside its storage"),
        ((-1, (3,), (1,)), "outside its storage"),
        ((0, (10**6, 10**6), (0, 0)), "limit of 2 GiB"),
    ],
)
def test_a_tensor_cannot_claim_more_than_its_storage(tmp_path, torch_save, view, cause):
    with pytest.raises(InputError, match=cause):
        load_torch_file(torch_save(tmp_path / "best.pt", lambda tensor: tensor(*view)))


def npz_claiming(path, shape):
    with zipfile.ZipFile(path, "w") as archive, archive.open("qpos.npy", "w") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": shape}
        )


def list_bomb(path):
    rows = [[0.0] * 10**4] * 10**5
    path.write_bytes(
        pickle.dumps({"root_pos": [[0, 0, 1]], "root_rot": [[0, 0, 0, 1]], "dof_pos": rows})
    )


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("m.npz", lambda path: npz_claiming(path, (400_000, 36)), "2.22 hours at 50 Hz, past"),
        ("m.npz", lambda path: npz_claiming(path, (10**12, 36)), "limit of 2 hours"),
        (
            "m.pkl",
            lambda path: path.write_bytes(b"\x80\x05\x96" + b"\x00" * 4 + b"\x01\0\0\0"),
            "2 GiB",
        ),
        (
            "m.pkl",
            lambda path: path.write_bytes(gzip.compress(b"\x80\x04B\xff\xff\xff\xff")),
            "2 GiB",
        ),
        ("m.pkl", list_bomb, "2 GiB"),
        ("m.csv", lambda path: path.write_text("0,1\n" * 370_000), "limit of 2 hours"),
        ("m.csv", lambda path: (path.write_text("0,1\n"), os.truncate(path, 2**31)), "1 GiB"),
    ],
)
def test_input_past_a_limit_is_refused_before_it_is_allocated(tmp_path, name, make, cause):
    make(tmp_path / name)
    tracemalloc.start()
    with pytest.raises(InputError, match=cause):
        find_motions(tmp_path / name, fps=50)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5e6


def test_the_size_limit_counts_all_of_a_files_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", 10**6)
    joblib.dump([np.zeros(10**4) for _ in range(12)], tmp_path / "under.pkl", compress=3)
    joblib.dump([np.zeros(10**4) for _ in range(13)], tmp_path / "over.pkl", compress=3)
    assert len(load_pickle(tmp_path / "under.pkl")) == 12
    with pytest.raises(InputError, match="unpacks to more than"):
        load_pickle(tmp_path / "over.pkl")


def test_a_pickle_of_too_many_values_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_PICKLE_STEPS", 1000)
    (tmp_path / "m.pkl").write_bytes(pickle.dumps([0.5] * 2000))
    with pytest.raises(InputError, match="over 1,000 separate values"):
        load_pickle(tmp_path / "m.pkl")
