"""Weights from an Orbax checkpoint."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mjx_eval.support.errors import InputError
from mjx_eval.support.extras import require
from mjx_eval.support.files import existing

log = logging.getLogger(__name__)

type _Keys = tuple[str, ...]


def restore_weights(path: str | Path, like: Any) -> Any:
    """The part of a checkpoint that has the structure of `like`, such as a train state's `params`.

    `path` is a checkpoint, or a CheckpointManager's folder, which means its latest step.
    """
    orbax = require("orbax.checkpoint", "train")
    folder = _checkpoint_in(orbax, existing(path, "`weights=`").resolve())
    saved, wanted = _by_keys(_restore(orbax, folder)), _by_keys(like)
    if not wanted:
        raise InputError("the tracker has no weights for a checkpoint to replace; give it some")
    roots = {keys[:depth] for keys in saved for depth in range(len(keys) + 1)}
    misfits = {
        root: _misfits(saved, root, wanted) for root in sorted(roots, key=lambda r: (len(r), r))
    }
    fitting = [root for root, found in misfits.items() if not found]
    if not fitting:
        raise InputError(
            f"{folder} does not hold this tracker's weights ({min(misfits.values(), key=len)[0]});"
            " give a checkpoint of the same architecture"
        )
    # An optimiser's moments have the same structure, but lie deeper.
    root, *others = (root for root in fitting if len(root) == len(fitting[0]))
    if others:
        raise InputError(
            f"both {'/'.join(root)} and {'/'.join(others[0])} in {folder} fit the tracker; give"
            " its weights the outer key of the one you mean"
        )
    arrays = [np.asarray(saved[root + keys]) for keys in wanted]
    return jax.tree.unflatten(jax.tree.structure(like), arrays)


def _checkpoint_in(orbax: Any, folder: Path) -> Path:
    naming, is_root = orbax.path.step, folder.is_dir() and not any(folder.glob("_*METADATA"))
    if is_root and (steps := naming.checkpoint_steps_paths(folder)):
        folder = Path(max(steps, key=lambda step: naming.step_from_checkpoint_name(step.name)))
        log.info("using the latest checkpoint, %s", folder)
    found = [*folder.glob("_METADATA")] or sorted(folder.glob("*/_METADATA"))
    if len(found) != 1:
        choices = " or ".join(str(file.parent) for file in found) or "the folder that Orbax wrote"
        raise InputError(f"{folder} is not one Orbax checkpoint; give {choices}")
    return found[0].parent


def _restore(orbax: Any, folder: Path) -> Any:
    """As NumPy arrays, whichever devices it was saved from."""

    def how(leaf: Any) -> Any:
        is_array = isinstance(leaf, orbax.metadata.ArrayMetadata)
        return orbax.RestoreArgs(restore_type=np.ndarray if is_array else None)

    try:
        with orbax.PyTreeCheckpointer() as checkpointer:
            # The checkpointer's own `metadata` warns that a step's item is not the whole step.
            tree = checkpointer.handler.metadata(folder).tree
            return checkpointer.restore(folder, restore_args=jax.tree.map(how, tree))
    except Exception as error:  # Orbax raises plain Exception for a damaged array
        raise InputError(
            f"{folder} cannot be read as an Orbax checkpoint ({error}); give a complete one"
        ) from error


def _by_keys(tree: Any) -> dict[_Keys, Any]:
    leaves = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        keys = tuple(jax.tree_util.keystr((key,), simple=True) for key in path)
        # An NNX state holds each array under "value", unless it was made a pure dict.
        leaves[keys[:-1] if keys[-1:] == ("value",) else keys] = leaf
    return leaves


def _misfits(saved: Mapping[_Keys, Any], root: _Keys, wanted: Mapping[_Keys, Any]) -> list[str]:
    below = {keys[len(root) :]: a for keys, a in saved.items() if keys[: len(root)] == root}
    outer = {keys[:1] for keys in wanted}
    if any("params" in key for keys in outer for key in keys):  # a train state has more beside it
        below = {keys: a for keys, a in below.items() if keys[:1] in outer}
    # An NNX model's random keys are saved with its parameters.
    below = {keys: a for keys, a in below.items() if keys in wanted or "rngs" not in keys}
    found, needed = ({keys: np.shape(a) for keys, a in tree.items()} for tree in (below, wanted))
    return [
        f"{'/'.join(root + keys)} is {found.get(keys, 'absent')} there"
        f" and {needed.get(keys, 'absent')} here"
        for keys in needed | found
        if found.get(keys) != needed.get(keys)
    ]
