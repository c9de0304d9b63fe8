"""A tracker that the user's own Python function makes."""

import dataclasses
import importlib
import inspect
import sys
import weakref
from pathlib import Path
from types import ModuleType

from mjx_eval.support.errors import InputError
from mjx_eval.support.files import sha256_of
from mjx_eval.trackers.checkpoints import restore_weights
from mjx_eval.trackers.tracker import Tracker

# A module's file when it was first seen here, and whether this imported it.
_SEEN = weakref.WeakKeyDictionary[ModuleType, tuple[dict[str, str], bool]]()


def load_from_factory(name: str, weights: Path | None) -> Tracker:
    """`name` is package.module:function.

    A function with a parameter called `weights` gets that path. For any other it is an Orbax
    checkpoint, which replaces the weights of the Tracker that the function returns.
    """
    module_name, _, function_name = name.partition(":")
    # A console script, unlike `python -m`, does not look in the current folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        module, source = _import_as_it_is_now(module_name)
    except ModuleNotFoundError as error:
        raise InputError(
            f"{name} needs the module {error.name}; install it, or run from the folder that has it"
        ) from error
    if not callable(factory := getattr(module, function_name, None)):
        raise InputError(f"{module_name} has no function {function_name}; name the one to call")
    signature = inspect.signature(factory)
    takes_weights = "weights" in signature.parameters
    arguments = {"weights": weights} if takes_weights and weights else {}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"{name} cannot be called ({error}); only `weights` is passed, from `weights=`"
        ) from error
    tracker = factory(**arguments)
    if not isinstance(tracker, Tracker):
        raise InputError(
            f"{name} returned a {type(tracker).__name__}; return a Tracker, as Policy.tracker does"
        )
    if weights and not takes_weights:
        tracker = dataclasses.replace(tracker, weights=restore_weights(weights, tracker.weights))
    return dataclasses.replace(tracker, files={**tracker.files, **source})


def _import_as_it_is_now(name: str) -> tuple[ModuleType, dict[str, str]]:
    """The module, imported again if its file was edited, and that file's hash if it is what runs.

    Of a module that the user imported, nothing says which version of its file they had.
    """
    module, ours = sys.modules.get(name), name not in sys.modules
    edited = module and module in _SEEN and _SEEN[module][0] != _source_of(module)
    if module and edited and name != "__main__":
        if cached := module.__spec__ and module.__spec__.cached:
            Path(cached).unlink(missing_ok=True)  # it is told from a stale one only to the second
        del sys.modules[name]
        ours = True
    module = importlib.import_module(name)
    source, ours = _SEEN.setdefault(module, (_source_of(module), ours))
    return module, source if ours else {}


def _source_of(module: ModuleType) -> dict[str, str]:
    file = Path(getattr(module, "__file__", None) or "")
    return {file.name: sha256_of(file)} if file.is_file() else {}
