"""A training's folder: the best scorer so far, the learning curves, and the state to resume."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mjx_eval.support.errors import InputError
from mjx_eval.support.extras import require
from mjx_eval.support.files import replacing, write_text
from mjx_eval.support.folders import differing_keys, holds_another, locked
from mjx_eval.support.formats import check_version

FORMAT_VERSION = 1


class Epoch(NamedTuple):
    training_loss: float
    validation_loss: float
    validation_accuracy: float  # on strict pairs; NaN if there are none


class TrainingFolder:
    def __init__(self, path: Path, manager: Any) -> None:
        self.path, self._manager = path, manager
        self._arguments = require("orbax.checkpoint", "train").args

    @classmethod
    @contextlib.contextmanager
    def open(cls, path: Path, identity: Mapping[str, Any]) -> Iterator["TrainingFolder"]:
        """Lock the folder, which must be new or hold this same training."""
        orbax = require("orbax.checkpoint", "train")
        require("matplotlib", "train")
        record = path / "training.json"
        if not record.exists() and any(path.glob("[!.]*")):
            raise InputError(f"{path} holds other files; choose another `out=`")
        options = orbax.CheckpointManagerOptions(
            preservation_policy=orbax.checkpoint_managers.LatestN(1),
            enable_async_checkpointing=False,
            cleanup_tmp_directories=True,
        )
        with locked(path / ".lock", f"{path} is being trained; wait, or choose another `out=`"):
            _claim(record, {"format_version": FORMAT_VERSION, **identity})
            with orbax.CheckpointManager(path.resolve() / "state", options=options) as manager:
                yield cls(path, manager)

    def restore(self, start: Any) -> tuple[int, Any]:
        """The steps done and the state after them, which is `start` if none was saved."""
        if (step := self._manager.latest_step()) is None:
            return 0, start
        try:
            return step, self._manager.restore(step, args=self._arguments.StandardRestore(start))
        except Exception as error:  # TensorStore's failures reach us as bare Exceptions
            raise InputError(
                f"{self.path / 'state'} is damaged; choose another `out=`, and give"
                f" `init=` {self.path} to go on from its best epoch"
            ) from error

    def save(self, step: int, state: Any) -> None:
        self._manager.save(step, args=self._arguments.StandardSave(state))

    def write_curves(self, epochs: Sequence[Epoch]) -> None:
        rows = [("epoch", *Epoch._fields), *((n, *e) for n, e in enumerate(epochs, start=1))]
        write_text(self.path / "curves.csv", "".join(",".join(map(str, r)) + "\n" for r in rows))

    def draw_curves(self, epochs: Sequence[Epoch]) -> None:
        figure = require("matplotlib.figure", "train").Figure((9, 3.5), layout="constrained")
        losses, accuracy = figure.subplots(1, 2, sharex=True)
        numbers, curves = range(1, len(epochs) + 1), list(zip(*epochs, strict=True))
        losses.plot(numbers, curves[0], ".-", label="training")
        losses.plot(numbers, curves[1], ".-", label="validation")
        losses.set(xlabel="epoch", ylabel="loss")
        losses.legend()
        losses.locator_params(axis="x", integer=True)
        accuracy.plot(numbers, [100 * share for share in curves[2]], ".-C1")
        accuracy.set(xlabel="epoch", ylabel="validation accuracy, %")
        with replacing(self.path / "curves.png") as file:
            figure.savefig(file, format="png")


def _claim(record: Path, identity: Mapping[str, Any]) -> None:
    if not record.exists():
        write_text(record, json.dumps(identity, indent=1))
    try:
        stored = dict(json.loads(record.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"{record} is damaged ({error}); choose another `out=`") from error
    check_version(stored.get("format_version", 1), FORMAT_VERSION, record)
    if differing := differing_keys(stored, identity):
        raise holds_another(record.parent, "training", differing)
