"""Read `torch.save` files without PyTorch, and without running anything they name."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from mjx_eval.support.array_files import open_member, reading_as
from mjx_eval.support.limits import Allowance
from mjx_eval.support.safe_pickle import Metered, SafeUnpickler

_STORAGE_TYPES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}


class _TensorUnpickler(SafeUnpickler):
    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        index = next((name for name in archive.namelist() if name.endswith("/data.pkl")), None)
        if index is None:
            raise zipfile.BadZipFile("it has no data.pkl")
        tensor_names = {
            "torch._utils._rebuild_tensor_v2": self._tensor,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch.Size": lambda sizes: sizes,
            "torch.device": lambda kind, *_: kind,
            **{f"torch.{name}": dtype for name, dtype in _STORAGE_TYPES.items()},
        }
        super().__init__(Metered(open_member(archive, index), Allowance(path)), tensor_names)
        self._archive, self._folder = archive, index.removesuffix(".pkl")
        self._storages: dict[str, bytes] = {}
        # Tensors are views, and can claim far more than their storages hold.
        self._viewed = Allowance(path)

    def persistent_load(self, storage: Any) -> np.ndarray:
        _, dtype, key, *_ = storage
        name = f"{self._folder}/{key}"
        if name not in self._storages:
            with open_member(self._archive, name) as member:
                size = self._archive.getinfo(name).file_size
                self._storages[name] = Metered(member, self.file.allowance).read(size)
        return np.frombuffer(self._storages[name], dtype)

    def _tensor(
        self, storage: np.ndarray, offset: int, shape: Any, stride: Any, *_: Any
    ) -> np.ndarray:
        if not isinstance(storage, np.ndarray) or min(offset, 0, *shape, *stride) < 0:
            raise ValueError("a tensor lies outside its storage")
        size = storage.itemsize
        self._viewed.spend(math.prod(map(int, shape)) * size)
        last = offset + sum((n - 1) * step for n, step in zip(shape, stride, strict=True))
        if all(shape) and last >= storage.size:
            raise ValueError("a tensor lies outside its storage")
        return np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in stride])


def load_torch_file(path: Path) -> Any:
    """The saved object, with arrays for tensors, text for paths and dicts for namespaces."""
    with (
        reading_as(path, "a PyTorch checkpoint", "give a torch.save file"),
        zipfile.ZipFile(path) as archive,
    ):
        return _TensorUnpickler(archive, path).load()
