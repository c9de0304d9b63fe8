"""Unpickle arrays and plain values, and nothing else.

No name in a file is ever imported. Each allowed one stands for a small function here, so NumPy
is only asked to view bytes as numbers or text, and never given a file's own idea of an object.
"""

import functools
import math
import pickle
import re
from collections.abc import Callable
from pathlib import PurePosixPath, PureWindowsPath
from typing import IO, Any

import numpy as np

from mjx_eval.support import limits


class _Unfinished:
    """An object whose content follows in the pickle."""

    result: Any = None

    def finish(self, state: Any, unpickler: "SafeUnpickler") -> Any:
        raise NotImplementedError


class _Dtype(_Unfinished):
    def __init__(self, code: str, *_: Any) -> None:
        self.code = code

    def finish(self, state: Any, unpickler: "SafeUnpickler") -> np.dtype:
        if not re.fullmatch(r"[biufUSO]\d+", self.code):
            raise pickle.UnpicklingError(f"it holds arrays of type {self.code}")
        return np.dtype("O" if self.code[0] == "O" else self.code).newbyteorder(state[1])


class _Array(_Unfinished):
    def __init__(self, *_: Any) -> None:
        pass

    def finish(self, state: Any, unpickler: "SafeUnpickler") -> Any:
        shape, dtype, fortran, content = state[-4:]
        if dtype.hasobject:  # stays a list
            return content if shape else content[0]
        return array_of(content, dtype, shape, "F" if fortran else "C")


class _JoblibArray(_Unfinished):
    """joblib puts an array's bytes in the file right after this description of it."""

    def finish(self, state: Any, unpickler: "SafeUnpickler") -> Any:
        file, dtype, shape = unpickler.file, state["dtype"], state["shape"]
        if dtype.hasobject:
            return SafeUnpickler(file).load()
        if state.get("numpy_array_alignment_bytes"):
            file.read(file.read(1)[0])
        content = file.read(math.prod(map(int, shape)) * dtype.itemsize)
        return array_of(content, dtype, shape, state["order"])


class _Namespace(_Unfinished):
    def finish(self, state: Any, unpickler: "SafeUnpickler") -> Any:
        return state


def array_of(content: bytes, dtype: np.dtype, shape: Any, order: Any, axes: Any = None) -> Any:
    flat = np.frombuffer(content, dtype)  # refuses types that hold objects
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


def _numpy_names(core: str) -> dict[str, Any]:
    return {
        f"numpy.{core}.multiarray._reconstruct": _Array,
        f"numpy.{core}.multiarray.scalar": lambda dtype, content: np.frombuffer(content, dtype)[0],
        f"numpy.{core}.numeric._frombuffer": array_of,
    }


ALLOWED: dict[str, Any] = {
    **_numpy_names("core"),  # NumPy 1
    **_numpy_names("_core"),
    "numpy.dtype": _Dtype,
    "numpy.ndarray": None,  # only ever an argument
    "numpy.memmap": None,
    "joblib.numpy_pickle.NumpyArrayWrapper": _JoblibArray,
    "argparse.Namespace": _Namespace,
    "collections.OrderedDict": lambda: {},
    **{
        name: stand_in
        for module in ("builtins", "__builtin__")
        for name, stand_in in [(f"{module}.set", lambda x: x), (f"{module}.bytes", lambda: b"")]
    },
    **{
        f"{module}.{pure}{system}Path": lambda *parts, kind=kind: str(kind(*parts))
        for module in ("pathlib", "pathlib._local")
        for pure in ("", "Pure")
        for system, kind in (("Posix", PurePosixPath), ("Windows", PureWindowsPath))
    },
}


class Metered:
    """A file that refuses to give more than its allowance, before it allocates for a read."""

    def __init__(self, file: IO[bytes], allowance: limits.Allowance) -> None:
        self._file, self.allowance, self.steps = file, allowance, 0

    def read(self, size: int) -> bytes:
        self.allowance.spend(size)
        content = self._file.read(size)
        if len(content) < size:
            raise EOFError
        return content

    def readline(self) -> bytes:
        line = self._file.readline(self.allowance.left + 1)
        self.allowance.spend(len(line))
        return line


class _Memo(dict[int, Any]):
    def __getitem__(self, key: int) -> Any:
        value = super().__getitem__(key)
        return value.result if isinstance(value, _Unfinished) else value


class SafeUnpickler(pickle._Unpickler):
    """The Python unpickler, as joblib uses: the C one has no way to replace a step."""

    stack: list[Any]
    read: Callable[[int], bytes]

    def __init__(self, file: Metered, also_allowed: dict[str, Any] | None = None) -> None:
        super().__init__(file)
        self.file, self.memo = file, _Memo()
        self._allowed = ALLOWED | {"_codecs.encode": self._encode} | (also_allowed or {})
        own = {pickle.BUILD[0]: _build, pickle.BYTEARRAY8[0]: _bytearray}
        steps = pickle._Unpickler.dispatch | own
        self.dispatch = {code: functools.partial(_counted, step) for code, step in steps.items()}  # type: ignore[misc]

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in self._allowed:
            raise pickle.UnpicklingError(
                f"it needs {module}.{name}, and only arrays and plain values are loaded"
            )
        return self._allowed[f"{module}.{name}"]

    def _encode(self, text: str, _: str) -> bytes:
        """How protocol 2 writes bytes."""
        self.file.allowance.spend(len(text))
        return text.encode("latin-1")


def _counted(step: Callable[[Any], None], unpickler: SafeUnpickler) -> None:
    unpickler.file.steps += 1
    if unpickler.file.steps > limits.MOST_PICKLE_STEPS:
        raise pickle.UnpicklingError(f"it holds over {limits.MOST_PICKLE_STEPS:,} separate values")
    step(unpickler)


def _build(unpickler: SafeUnpickler) -> None:
    state, target = unpickler.stack.pop(), unpickler.stack[-1]
    if isinstance(target, _Unfinished):
        unpickler.stack[-1] = target.result = target.finish(state, unpickler)
    elif not isinstance(target, dict):  # a state dict's attributes are of no use here
        raise pickle.UnpicklingError("it alters an object that is not an array")


def _bytearray(unpickler: SafeUnpickler) -> None:
    """The standard step allocates whatever size the file claims."""
    unpickler.stack.append(unpickler.read(int.from_bytes(unpickler.read(8), "little")))
