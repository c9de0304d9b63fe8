"""What the paths given to `plausibility` stand for: human files, G1 clips and runs."""

import dataclasses
import functools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mjx_eval.data.clip import NO_FAMILY, Motion
from mjx_eval.data.motions.find import survey_motions
from mjx_eval.data.motions.formats import motion_suffixes
from mjx_eval.data.motions.formats.source import TABLES
from mjx_eval.data.motions.listing import MANIFEST_NAME, list_entries
from mjx_eval.data.motions.own_output import converted_in, results_in
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.results.rows import ClipResult
from mjx_eval.results.run import Results, with_rollouts
from mjx_eval.scorer.plausibility import readers, video
from mjx_eval.scorer.plausibility.movement import Movement
from mjx_eval.scorer.plausibility.robot import from_qpos
from mjx_eval.support.errors import InputError

OUTPUT_STEM = "plausibility"
_NOT_INPUTS = (".", "__MACOSX", f"{OUTPUT_STEM}.")


@dataclass(frozen=True)
class Item:
    """A clip that has not been read yet."""

    name: str
    group: str  # its row in the table
    read: Callable[[], Movement]


@dataclass
class Finder:
    reader: readers.Reader
    g1_options: dict[str, Any]  # for `survey_motions`
    warnings: list[str] = field(default_factory=list)

    def find(self, inputs: Sequence[str | Path | Results]) -> list[Item]:
        """Several inputs are a group each. One is grouped by sub-folder, or by family."""
        paths = [
            Path(with_rollouts(given).folder or "") if isinstance(given, Results) else given
            for given in inputs
        ]
        paths = list(dict.fromkeys(paths))
        names = [Path(os.path.abspath(path)).name for path in paths]
        items = []
        for path, name in zip(paths, names, strict=True):
            label = name if names.count(name) == 1 else str(path)
            if not (found := list(self._of(path))):
                raise InputError(
                    f"no motion in {path}; give a run, G1 clips, or files ending in"
                    f" .npz {' '.join(readers.SUFFIXES)}"
                )
            if len(paths) == 1:
                return [dataclasses.replace(item, group=item.group or label) for item in found]
            items += [
                Item(label if item.name == name else f"{label}/{item.name}", label, item.read)
                for item in found
            ]
        return items

    def _of(self, given: str | Path) -> Iterable[Item]:
        path = Path(given).expanduser()
        if given not in ("demo", "humantracker") and not (given and path.exists()):
            raise InputError(f"{given} does not exist; check the path")
        if _is_run(path) or path.name == "results.json":
            return self._run(path)
        if path.is_dir() and not self.g1_options["manifest"]:
            return self._folder(path) or self._g1(path)
        if path.is_file() and readers.is_human(path):
            stem = readers.companion_stem(path) or path.stem
            beside = [path.with_name(stem + ending) for ending in readers.COMPANIONS]
            return [self._human(path, [p for p in beside if p != path and p.is_file()])]
        if path.is_file() and path.suffix.lower() not in (*motion_suffixes(), ".json"):
            return []
        return self._g1(given)

    def _folder(self, folder: Path, above: tuple[Path, ...] = ()) -> list[Item] | None:
        """None if it holds no run and no human, so that it can be read as one G1 dataset."""
        if folder.resolve() in above:  # a link back up
            return None
        if _is_run(folder):
            return self._run(folder)
        if (folder / MANIFEST_NAME).is_file():
            return self._g1(folder)
        paths = [p for p in sorted(folder.iterdir()) if not p.name.startswith(_NOT_INPUTS)]
        results = results_in(folder)
        paths = [path for path in paths if path not in results]
        paths = [path for path in paths if not converted_in(path)] or paths
        below = {p: self._folder(p, (*above, folder.resolve())) for p in paths if p.is_dir()}
        humans = {path: readers.is_human(path) for path in paths if path not in below}
        if not any(humans.values()) and all(found is None for found in below.values()):
            return None
        items = self._humans([path for path in humans if humans[path]])
        for path in humans:
            if not humans[path] and path.suffix.lower() in motion_suffixes():
                items += [dataclasses.replace(it, group="") for it in self._g1(path, mixed=True)]
        for path, found in below.items():
            if found is None and path.resolve() not in (*above, folder.resolve()):
                found = self._g1(path, mixed=True)
            items += [Item(f"{path.name}/{it.name}", path.name, it.read) for it in found or []]
        return items

    def _humans(self, paths: list[Path]) -> list[Item]:
        companions = defaultdict(list)
        for path in paths:
            companions[readers.companion_stem(path)].append(path)
        mains = companions.pop(None, [])
        items = [self._human(path, companions.get(path.stem, [])) for path in mains]
        alone = companions.keys() - {path.stem for path in mains}
        items += [self._human(companions[stem][0], companions[stem][1:]) for stem in alone]
        return sorted(items, key=lambda item: item.name)

    def _human(self, path: Path, companions: Sequence[Path]) -> Item:
        if path.suffix.lower() in video.SUFFIXES:  # before anything is scored
            video.load_mediapipe(self.reader.pose_model)
        return Item(path.name, "", functools.partial(self.reader.read, path, *companions))

    def _g1(self, source: str | Path, mixed: bool = False) -> list[Item]:
        """Beside human motion, a table that is no G1 clip is most likely a list of prompts."""
        if os.path.isdir(source) and not (
            self.g1_options["manifest"] or list_entries(Path(source))
        ):
            return []
        motions = survey_motions(source, **self.g1_options)
        items = [
            Item(motion.name, _group(motion.family), functools.partial(_read_reference, motion))
            for motion in motions
        ]
        for name, cause in motions.skipped.items():
            if Path(name).name.startswith(_NOT_INPUTS):
                continue
            if mixed and name.lower().endswith(TABLES):
                self.warnings.append(f"Passed over {name}, read as a G1 clip: {cause}.")
            else:
                refusal = f"{name}, read as a G1 clip: {cause}"
                items.append(Item(name, "", functools.partial(_refuse, refusal)))
        return items

    def _run(self, path: Path) -> list[Item]:
        results = with_rollouts(path)
        if results.protocol.robot.joints != G1.joints:
            raise InputError(f"{path} is a run of another robot; plausibility knows only the G1")
        if results.partial:
            self.warnings.append(f"{path} is partial: only its finished clips are scored.")
        return [
            Item(clip.clip, _group(clip.category), functools.partial(_read_rollout, results, clip))
            for clip in results.clips
        ]


def _is_run(path: Path) -> bool:
    return (path / "run.json").is_file() or (
        (path / "results.json").is_file() and (path / "rollouts").is_dir()
    )


def _group(family: str) -> str:
    return "" if family == NO_FAMILY else family


def _read_reference(motion: Motion) -> Movement:
    return from_qpos(motion.load().qpos)


def _read_rollout(results: Results, clip: ClipResult) -> Movement:
    movement = from_qpos(results.rollout(clip).trace.robot.qpos)
    if not clip.valid:
        return movement.noting("The simulation diverged; only the frames before that are scored.")
    if not clip.success:
        return movement.noting("The robot lost track; the frames after that are scored too.")
    return movement


def _refuse(cause: str) -> Movement:
    raise InputError(cause)
