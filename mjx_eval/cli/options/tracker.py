"""Flags that name a tracker."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro

from mjx_eval.support.errors import InputError

if TYPE_CHECKING:
    from mjx_eval.trackers import Tracker


@dataclass(frozen=True, kw_only=True)
class TrackerOptions:
    tracker: str
    """A built-in tracker (see `mjx-eval list`), your policy's .toml or .onnx file, or
    package.module:factory."""
    weights: Annotated[Path | None, tyro.conf.arg(aliases=["--policy"])] = None
    """The weights as their authors publish them, another ONNX file for a .toml, or an Orbax
    checkpoint for a factory. By default, those that `mjx-eval fetch` cached."""
    encoder: Path | None = None
    """SONIC's encoder, in place of --weights."""
    decoder: Path | None = None
    """SONIC's decoder, in place of --weights."""

    def load_tracker(self) -> "Tracker":
        from mjx_eval.trackers import load_sonic, load_tracker

        if not (self.encoder or self.decoder):
            return load_tracker(self.tracker, self.weights)
        if self.weights or not (self.encoder and self.decoder):
            raise InputError("give either --weights, or both --encoder and --decoder")
        return load_sonic(self.encoder, self.decoder, self.tracker)
