"""Find the clips that a path stands for, and check them all before any is used."""

import dataclasses
import functools
import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mjx_eval.data.clip import BENCHMARK_RATE, Defect, Motion
from mjx_eval.data.motions.checking import Checker
from mjx_eval.data.motions.decode import ClipForm, Hints
from mjx_eval.data.motions.defects import find_defects
from mjx_eval.data.motions.listing import Entry, list_entries, list_together
from mjx_eval.data.motions.motion_file import Checked, MotionFile
from mjx_eval.data.motions.selection import Selection
from mjx_eval.data.robots.g1_model import G1
from mjx_eval.data.robots.robot import Robot
from mjx_eval.support.errors import InputError
from mjx_eval.support.files import existing
from mjx_eval.support.names import counted, first_few

log = logging.getLogger(__name__)

type Motions = str | Path | Iterable[Motion | str | Path]


class MotionList(list[Motion]):
    """Clips, and why each of some others was left out. The mappings are by clip name."""

    def __init__(self, motions: Iterable[Motion], skipped: Mapping[str, str] | None = None) -> None:
        super().__init__(motions)
        self.skipped = dict(skipped or {})
        # These two know only the clips that came from files.
        self.defects: dict[str, list[Defect]] = {}
        self.entries: dict[str, Entry] = {}
        # What finds them again: a name or an absolute path, and the keywords of `find_motions`.
        self.location: str | None = None
        self.reading: dict[str, Any] = {}


def find_motions(source: Motions, *, skip_invalid: bool = False, **options: Any) -> MotionList:
    """The clips of a file, a folder, a manifest, "demo" or "humantracker", or of a list
    of clips or of paths.

    The other keywords are those of `survey_motions`. Invalid clips are all named in one error,
    or with `skip_invalid` in `MotionList.skipped`. Defects are logged as warnings.
    """
    motions = survey_motions(source, **options)
    if motions is source:
        return motions
    if motions.skipped and not (skip_invalid and motions) and not isinstance(source, MotionList):
        raise InputError(_refusal(motions))
    if motions.skipped:
        log.warning(
            "\n- ".join([f"skipping {counted(len(motions.skipped), 'clip')}:", *_causes(motions)])
        )
    _warn_of_defects(motions.defects)
    return motions


def survey_motions(
    source: Motions,
    *,
    manifest: str | Path | None = None,
    fps: float | None = None,
    quat_order: str | None = None,
    joint_order: str | None = None,
    families: Sequence[str] = (),
    match: str | None = None,
    limit: int | None = None,
    skip_flipped: bool = False,
    robot: Robot = G1,
    rate: float = BENCHMARK_RATE,
) -> MotionList:
    """Like `find_motions`, but invalid clips and defects are only recorded.

    `fps`, `quat_order` and `joint_order` supply what a file cannot tell. `manifest` lists clips
    below the folder `source`. The next four select clips, and files that they leave out are not
    read. Files become clips of `robot`, at `rate` frames a second.
    """
    hints = Hints(fps, quat_order, joint_order)
    selection = Selection(families, match, limit, skip_flipped)
    found = _resolve(source)
    if isinstance(found, MotionList):
        motions, any_at_all = _select(found, selection), bool(found)
    else:
        index = existing(manifest, "`manifest=`") if manifest else None
        entries = (
            list_entries(found[0], index, robot) if len(found) == 1 else list_together(found, robot)
        )
        motions, any_at_all = (
            _read_entries(found[0], entries, hints, selection, ClipForm(robot, rate)),
            bool(entries),
        )
        motions.location = os.path.abspath(found[0]) if len(found) == 1 else None
        reading = dataclasses.asdict(hints) | {"manifest": index and os.path.abspath(index)}
        motions.reading = {key: value for key, value in reading.items() if value}
    if not any_at_all:
        raise InputError(f"no clips in {source}; give .npz, .pkl or .csv files, or a manifest")
    if not motions and not motions.skipped:
        raise InputError("no clip is selected; loosen `match=`, `families=` or `skip_flipped=`")
    return motions


def defects_by_clip(motions: MotionList, robot: Robot = G1) -> dict[str, list[Defect]]:
    """Clips that did not come from files are looked at now."""
    known = motions.defects
    return {
        m.name: known[m.name]
        if m.name in known
        else find_defects(robot, np.asarray(m.load().qpos), m.rate)
        for m in motions
    }


def demo_list() -> MotionList:
    from mjx_eval.data.generate import demo_motions

    motions = MotionList(demo_motions())
    motions.location = "demo"
    return motions


def _resolve(source: Motions) -> list[Path] | MotionList:
    if isinstance(source, MotionList):
        return source
    if isinstance(source, str | Path):
        if source == "demo" and not _holds_clips(source):
            return demo_list()
        return [_locate(source)]
    items = list(source)
    clips = [item for item in items if isinstance(item, Motion)]
    paths = [item for item in items if isinstance(item, str | Path)]
    if len(items) not in (len(clips), len(paths)):
        raise InputError("a list of motions must hold only paths, or only `Motion`s")
    return [_locate(path) for path in paths] or MotionList(clips)


def _holds_clips(name: str) -> bool:
    """A folder of that name may be just where results went."""
    return os.path.exists(name) and bool(list_entries(Path(name)))


def _locate(source: str | Path) -> Path:
    if source == "humantracker" and not _holds_clips(source):
        from mjx_eval.data.downloads.catalogue import cached_path

        if path := cached_path(source):
            return path
        raise InputError("the benchmark's clips are not cached; run `mjx-eval fetch humantracker`")
    if source == "":
        raise InputError("the path of the clips is empty; give a file, a folder or a manifest")
    return existing(source, "the clips")


def _select(motions: MotionList, selection: Selection) -> MotionList:
    if selection == Selection():
        return motions
    families = selection.wanted_families(motion.family for motion in motions)
    wanted = [m for m in motions if m.family in families and selection.wants(m.name)]
    selected = MotionList(wanted[: selection.limit], motions.skipped)
    selected.entries = motions.entries
    selected.location, selected.reading = motions.location, motions.reading
    return selected


def _read_entries(
    dataset: Path, entries: list[Entry], hints: Hints, selection: Selection, form: ClipForm
) -> MotionList:
    families = selection.wanted_families(entry.family for entry in entries)
    checker = Checker(dataset, entries, hints, form)
    if len(entries) > 1:
        entries = [e for e in entries if e.family in families and _may_want(selection, e)]
    motions, detected = MotionList([]), Counter[str]()
    for entry, file, verdict in checker.clips(entries, selection.limit):
        name = _name(entry)
        if not selection.wants(name) and (entry.part or isinstance(verdict, Checked)):
            continue
        if name in motions.entries:
            name, verdict = f"{name} (again)", "is listed more than once; remove the repeated rows"
        if isinstance(verdict, str):
            motions.skipped[name] = verdict
            continue
        load = functools.partial(file.load, entry.part or "")
        notes = entry.listed.description, entry.listed.source
        motions.append(
            Motion(name, entry.family, verdict.frames, verdict.digest, load, *notes, form.rate)
        )
        motions.entries[name] = _as_read(entry, file, verdict)
        motions.defects[name] = verdict.defects
        detected[verdict.detected] += 1
        if len(motions) == selection.limit:
            break
    for how, count in detected.items() if any(detected) else ():
        log.info("%s: %s", counted(count, "clip"), how or "HumanTracker, with its stored arrays")
    return motions


def _may_want(selection: Selection, entry: Entry) -> bool:
    return selection.wants(_name(entry)) if entry.part else selection.may_want_part_of(entry.name)


def _name(entry: Entry) -> str:
    return f"{entry.name}#{entry.part}" if entry.part else entry.name


def _as_read(entry: Entry, file: MotionFile, verdict: Checked) -> Entry:
    """With every hint that it was read with, so that a new manifest needs no options."""
    listed, stored = entry.listed.hints.fps, verdict.stored_fps
    if listed and stored and abs(listed / stored - 1) > 0.01:
        log.warning("%s stores %g Hz, which is used, not the listed %g", entry.name, stored, listed)
    # A rate that agrees with the stored one may have chosen it among several.
    overruled = stored and abs((file.hints.fps or stored) / stored - 1) > 0.005
    hints = dataclasses.replace(file.hints, fps=None if overruled else file.hints.fps)
    if any(file.borrowed):  # a split may part it from its neighbours
        hints = Hints(hints.fps, *verdict.orders)
    return dataclasses.replace(entry, listed=dataclasses.replace(entry.listed, hints=hints))


def _causes(motions: MotionList) -> list[str]:
    """A line for each cause, since one missing option can refuse thousands of files."""
    names = defaultdict(list)
    for name, cause in motions.skipped.items():
        names[cause].append(name)
    return [f"{first_few(shared, 10)}: {cause}" for cause, shared in names.items()]


def _refusal(motions: MotionList) -> str:
    causes = _causes(motions)
    if not motions and len(causes) == 1:
        return causes[0]
    rest = f"; mend them, or add `skip_invalid=True` to use the other {len(motions):,}"
    title = f"{counted(len(motions.skipped), 'clip')} cannot be used{rest if motions else ''}:"
    return "\n- ".join([title, *causes])


def _warn_of_defects(defects: Mapping[str, list[Defect]]) -> None:
    by_kind = defaultdict(list)
    for name, found in defects.items():
        for defect in found:
            by_kind[defect.kind].append((defect, name))
    lines = []
    for kind, cases in by_kind.items():
        worst, name = max(cases, key=lambda case: case[0].size)
        clips = counted(len(cases), "clip")
        lines.append(f"{kind} in {clips}; worst {name}, frame {worst.frame}: {worst.text}")
    if lines:
        title = (
            "defects in the clips, which are not a tracker's fault (`mjx-eval check` lists all):"
        )
        log.warning("\n- ".join([title, *lines]))
