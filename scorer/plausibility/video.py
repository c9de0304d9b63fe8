"""Keypoints from a video, by MediaPipe Pose with its smoothing off."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mjx_eval.scorer.plausibility.keypoints import from_keypoints
from mjx_eval.scorer.plausibility.movement import Movement
from mjx_eval.support.errors import InputError
from mjx_eval.support.extras import require
from mjx_eval.support.files import existing
from mjx_eval.support.limits import checked_rate

SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".gif")
LANDMARKS = {
    f"{joint}_{side}": left + i
    for joint, left in {
        "ear": 7, "shoulder": 11, "elbow": 13, "wrist": 15, "hand": 19,
        "hip": 23, "knee": 25, "ankle": 27, "heel": 29, "toe": 31,
    }.items()
    for i, side in enumerate("lr")
}  # fmt: skip
_HIPS = [LANDMARKS["hip_l"], LANDMARKS["hip_r"]]
_VISIBLE = 0.5
_LAST_PRIVATE_RELEASE = (0, 10, 33)  # later ones send usage metrics to Google, with no switch


class Person(NamedTuple):
    pixels: np.ndarray  # (33, 2)
    metres: np.ndarray  # (33, 3) from between the hips, in the camera's axes
    visibility: np.ndarray  # (33,)

    @property
    def place(self) -> np.ndarray:
        return self.pixels[_HIPS].mean(axis=0)

    @property
    def size(self) -> float:
        return _spread(self.pixels)


def load_mediapipe(model: str | Path | None) -> tuple[Any, Path]:
    if model is None:
        raise InputError("videos need `pose_model=`, a MediaPipe Pose Landmarker .task file")
    model, mediapipe = existing(model, "`pose_model=`"), require("mediapipe", "pose")
    if tuple(map(int, mediapipe.__version__.split(".")[:3])) > _LAST_PRIVATE_RELEASE:
        raise InputError(
            f"mediapipe {mediapipe.__version__} sends usage metrics to Google; install mjx-eval's"
            " `pose` extra, which picks a release that does not"
        )
    return mediapipe, model


def read_video(path: Path, model: str | Path | None) -> Movement:
    mediapipe, model = load_mediapipe(model)
    cv2 = require("cv2", "pose")
    with contextlib.ExitStack() as stack:
        # An absolute path cannot be taken for an address.
        video = cv2.VideoCapture(str(path.absolute()))
        stack.callback(video.release)
        frames: list[list[Person]] = []
        if video.isOpened():
            fps = checked_rate(video.get(cv2.CAP_PROP_FPS), f"{path}: its rate")
            landmarker = stack.enter_context(_landmarker(mediapipe, model))
            while (picture := video.read()[1]) is not None:
                rgb = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
                image = mediapipe.Image(mediapipe.ImageFormat.SRGB, rgb)
                found = landmarker.detect_for_video(image, int(len(frames) * 1000 / min(fps, 1000)))
                frames.append(list(_people(found, image.width, image.height)))
    if not frames:
        raise InputError(f"{path} cannot be read as a video; save it again as H.264 in MP4")
    return from_people(frames, fps, path)


def _landmarker(mediapipe: Any, model: Path) -> Any:
    vision = mediapipe.tasks.vision
    options = vision.PoseLandmarkerOptions(
        mediapipe.tasks.BaseOptions(model_asset_path=str(model)),
        running_mode=vision.RunningMode.VIDEO,
        num_poses=2,  # it smooths only when it looks for one person, and has no other switch
    )
    try:
        return vision.PoseLandmarker.create_from_options(options)
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"{model} is not a Pose Landmarker .task file ({str(error)[:200]}); check `pose_model=`"
        ) from error


def _people(found: Any, width: int, height: int) -> Iterator[Person]:
    for seen, world in zip(found.pose_landmarks, found.pose_world_landmarks, strict=True):
        yield Person(
            np.array([(point.x * width, point.y * height) for point in seen]),
            np.array([(point.x, point.y, point.z) for point in world]),
            np.array([point.visibility for point in seen]),
        )


def from_people(frames: list[list[Person]], fps: float, source: object) -> Movement:
    """From all who were found in each frame. Hidden joints are unknown."""
    track, crowded = _follow(frames)
    if not track:
        return Movement(fps, len(frames), notes=("No person was found.",))
    # The hips' travel across the picture is put back, so that a teleport shows.
    scale = np.median([_spread(person.metres[:, :2]) / person.size for person in track.values()])
    points = np.full((len(frames), 33, 3), np.nan)
    for frame, person in track.items():
        visible = person.visibility > _VISIBLE
        points[frame, visible] = person.metres[visible] + [*scale * person.place, 0]
    named = {joint: points[:, index] for joint, index in LANDMARKS.items()}
    notes = ["Keypoints are MediaPipe's, so the scores are not comparable with the paper's."]
    if crowded:
        notes.append("Several people were found; the one who is seen longest was scored.")
    if len(track) < len(frames):
        notes.append(f"The person was found in {len(track)} of {len(frames)} frames.")
    return from_keypoints(named, fps, source).noting(*notes)


def _follow(frames: list[list[Person]]) -> tuple[dict[int, Person], bool]:
    """One person by frame, and whether there are others. Only a lone person may jump."""
    crowded = any(len(people) > 1 and not _near(people[0], people[1], 1) for people in frames)
    tracks: list[dict[int, Person]] = []
    for frame, people in enumerate(frames):
        for person in people:
            last = [next(reversed(track.values())) for track in tracks]
            distances = [np.linalg.norm(person.place - other.place) for other in last]
            nearest = int(np.argmin(distances)) if tracks else None
            if nearest is None or (crowded and not _near(person, last[nearest], 2)):
                tracks.append({frame: person})
            else:
                tracks[nearest].setdefault(frame, person)
    return max(tracks, key=len, default={}), crowded


def _near(person: Person, other: Person, sizes: float) -> bool:
    return bool(np.linalg.norm(person.place - other.place) < sizes * max(person.size, other.size))


def _spread(points: np.ndarray) -> float:
    return float(np.sqrt(points.var(axis=0).sum()))
