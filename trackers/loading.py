"""Make a Tracker from a name, a file or a factory."""

import importlib
import os
import re
from pathlib import Path
from typing import Any

from mjx_eval.data.downloads.catalogue import ALIASES, CATALOGUE, cached_path
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import existing
from mjx_eval.support.threads import require_own_process
from mjx_eval.trackers.tracker import Tracker, TrackerSource

# name -> a module in builtin/ with `load(weights) -> Tracker`, or a TOML file there
BUILT_IN = {
    "pd": "pd",
    "mini": "mini",
    "twist2": "twist2",
    "gmt": "gmt",
    "sonic": "sonic",
    "sonic-1.0": "sonic",
    "sonic-1.1": "sonic",
    "hgpt": "hgpt",
    "yahmp": "yahmp.toml",
}


def load_tracker(name: str | Path, weights: str | Path | None = None) -> Tracker:
    """`name` is a built-in tracker, a TOML or ONNX file, or package.module:factory.

    Unless they are given, a built-in tracker that has a download takes its weights from the cache.
    """
    require_own_process()
    name, path = str(name), None if weights is None else existing(weights, "`weights=`")
    source = TrackerSource(name, os.path.abspath(path) if path else None)
    if name in BUILT_IN:
        return _load_built_in(name, path or _cached_weights(name)).loaded_from(source)
    if name.lower().endswith((".toml", ".onnx")):
        file = existing(name, "`tracker=`")
        tracker = _module("policy.file").load_policy_file(file, path)
        return tracker.loaded_from(source._replace(tracker=os.path.abspath(file)))
    if re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        tracker = _module("factory").load_from_factory(name, path)
        return tracker.loaded_from(source._replace(runs_own_code=True))
    raise InputError(
        f"unknown tracker {name!r}; choose one of {', '.join(BUILT_IN)}, or give a .toml or .onnx"
        " file, or package.module:factory"
    )


def load_sonic(encoder: str | Path, decoder: str | Path, name: str = "sonic") -> Tracker:
    """SONIC from two files of any names."""
    if BUILT_IN.get(name) != "sonic":
        raise InputError(f"only SONIC has `encoder=` and `decoder=`; give {name} its `weights=`")
    files = existing(encoder, "`encoder=`"), existing(decoder, "`decoder=`")
    return _as_named(name, _module("builtin.sonic").load_files(*files)).loaded_from(
        TrackerSource(name)
    )


def _load_built_in(name: str, weights: Path | None) -> Tracker:
    if (source := BUILT_IN[name]).endswith(".toml"):
        return _module("policy.file").load_policy_file(
            Path(__file__).parent / "builtin" / source, weights
        )
    return _as_named(name, _module(f"builtin.{source}").load(weights))


def _cached_weights(name: str) -> Path | None:
    if (path := cached_path(name)) is None and ALIASES.get(name, name) in CATALOGUE:
        raise InputError(f"{name} needs weights; run `mjx-eval fetch {name}`, or give `weights=`")
    return path


def _as_named(name: str, tracker: Tracker) -> Tracker:
    if not tracker.name.startswith(name):
        raise InputError(f"these weights are {tracker.name}'s, not {name}'s; use that `tracker=`")
    return tracker


def _module(name: str) -> Any:
    """Imported on use, so that no run pays for another tracker's libraries."""
    return importlib.import_module(f"{__package__}.{name}")
