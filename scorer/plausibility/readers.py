"""Choose the reader for a file of human motion, and add what lies beside it."""

from dataclasses import dataclass
from pathlib import Path

from mjx_eval.scorer.plausibility import arrays, bvh, opensim, video
from mjx_eval.scorer.plausibility.movement import Movement
from mjx_eval.support.errors import InputError

# walk.limbs.csv belongs to walk.mp4, or to walk with any other suffix.
COMPANIONS = (".limbs.csv", ".limbs.npz", ".mesh.npz")
SUFFIXES = (".mot", ".sto", ".trc", ".bvh", *video.SUFFIXES)


def is_human(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES or companion_stem(path):
        return True
    try:
        return path.suffix.lower() == ".npz" and arrays.holds_a_human(path)
    except InputError:  # whoever reads it will say why
        return False


def companion_stem(path: Path) -> str | None:
    """The stem of the file that this one would belong to."""
    return next((path.name[: -len(s)] for s in COMPANIONS if path.name.lower().endswith(s)), None)


@dataclass(frozen=True)
class Reader:
    fps: float | None = None  # of files that store none
    knee_flexion: opensim.KneeFlexion | None = None
    pose_model: str | Path | None = None

    def read(self, path: Path, *companions: Path) -> Movement:
        movement = self._read_one(path)
        for companion in companions:
            movement = arrays.combined(movement, self._read_one(companion), companion)
        return bvh.without_calibration(movement) if path.suffix.lower() == ".bvh" else movement

    def _read_one(self, path: Path) -> Movement:
        try:
            match path.suffix.lower():
                case ".mot" | ".sto":
                    return opensim.read_mot(path, self.knee_flexion)
                case ".trc":
                    return opensim.read_trc(path)
                case ".bvh":
                    return bvh.read_bvh(path)
                case ".npz":
                    return arrays.read_npz(path, self.fps)
                case ".csv":
                    return arrays.read_confidences(path, self.fps)
                case _:
                    return video.read_video(path, self.pose_model)
        except InputError as error:
            if str(path) in str(error):
                raise
            raise InputError(f"{path}: {error}") from error
