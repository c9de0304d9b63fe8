"""The slow tests need the `pose` extra, MJX_EVAL_POSE_MODEL and MJX_EVAL_POSE_VIDEO.

The model is a .task file, or the wheel of mediapipe 0.10.21, which holds its two networks.
The video is Sports2D/Demo/demo.mp4 from the wheel of sports2d.
"""

import os
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
from humans import FPS, column, metrics_of, pose, walk
from pytest import approx

from mjx_eval import InputError
from mjx_eval.analysis.plausibility import score_plausibility
from mjx_eval.scorer.plausibility.video import LANDMARKS, Person, from_people, read_video


def filmed(angles, metres_right=0):
    """What MediaPipe would report of the figure, at 100 pixels a metre, with y down."""
    points = pose(angles)
    world = np.zeros((96, 33, 3))
    visibility = np.zeros(33)
    for joint, index in LANDMARKS.items():
        if joint in points:
            world[:, index] = (points[joint] - [1, 0.9, 0]) * [1, -1, -1]
            visibility[index] = 1
    places = np.outer(np.broadcast_to(metres_right, 96), [1, 0]) + 3
    return [
        Person(100 * (w[:, :2] + place), w, visibility)
        for w, place in zip(world, places, strict=True)
    ]


def test_a_lone_persons_jump_across_the_picture_is_a_teleport():
    people = filmed(walk(), np.where(np.arange(96) < 48, 0, 3))
    worst = metrics_of(from_people([[person] for person in people], FPS, "a"))["extremes"].worst
    assert (worst.part, worst.value) == ("pelvis", approx(3 * FPS / 2))


def test_a_passer_by_is_not_taken_for_the_person():
    other = filmed(walk() | {"knee_angle_l": np.full(96, 100)}, 4)
    frames = [[person] for person in filmed(walk())]
    for frame in range(40, 60):
        frames[frame] = [other[frame], *frames[frame][: frame < 50]]
    expected = walk()["knee_angle_l"]
    expected[50:60] = np.nan
    found = column(from_people(frames, FPS, "a"), "knee_angle_l")
    assert found == approx(expected, abs=0.01, nan_ok=True)


def test_a_video_of_nobody_has_no_scores():
    assert metrics_of(from_people([[]] * 10, FPS, "a")) == {}


def test_a_mediapipe_that_sends_usage_metrics_is_not_run(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "mediapipe", types.SimpleNamespace(__version__="1.5.0"))
    with pytest.raises(InputError, match="usage metrics"):
        read_video(tmp_path / "a.mp4", model=tmp_path)


@pytest.fixture(scope="module")
def model_and_video(tmp_path_factory):
    model, video = (os.environ.get(f"MJX_EVAL_POSE_{name}") for name in ("MODEL", "VIDEO"))
    if not (model and video):
        pytest.skip("needs MJX_EVAL_POSE_MODEL and MJX_EVAL_POSE_VIDEO")
    if model.endswith(".whl"):
        model = bundle(model, tmp_path_factory.mktemp("model") / "pose.task")
    return model, Path(video)


def bundle(wheel, path):
    """A .task file is a zip of the networks, each of which must say how to scale its pixels."""
    import flatbuffers
    from mediapipe.tasks.metadata import metadata_schema_py_generated as meta
    from mediapipe.tasks.metadata import schema_py_generated as tflite

    def made(kind, **fields):
        made = kind()
        vars(made).update(fields)
        return made

    def packed(thing, identifier):
        builder = flatbuffers.Builder(0)
        builder.Finish(thing.Pack(builder), identifier)
        return bytes(builder.Output())

    scaling = made(
        meta.ProcessUnitT,
        optionsType=meta.ProcessUnitOptions.NormalizationOptions,
        options=made(meta.NormalizationOptionsT, mean=[0.0], std=[255.0]),
    )
    inputs = [made(meta.TensorMetadataT, processUnits=[scaling])]
    graphs = [made(meta.SubGraphMetadataT, inputTensorMetadata=inputs)]
    metadata = packed(made(meta.ModelMetadataT, subgraphMetadata=graphs), b"M001")
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(path, "w") as task:
        detector = source.read("mediapipe/modules/pose_detection/pose_detection.tflite")
        landmarks = source.read("mediapipe/modules/pose_landmark/pose_landmark_full.tflite")
        network = tflite.ModelT.InitFromObj(tflite.Model.GetRootAsModel(landmarks, 0))
        entry = made(tflite.MetadataT, name="TFLITE_METADATA", buffer=len(network.buffers))
        network.metadata = [entry]
        network.buffers.append(made(tflite.BufferT, data=np.frombuffer(metadata, np.uint8)))
        task.writestr("pose_detector.tflite", detector)
        task.writestr("pose_landmarks_detector.tflite", packed(network, b"TFL3"))
    return path


@pytest.mark.slow
def test_a_real_video_gives_five_metrics_of_one_person(model_and_video):
    model, video = model_and_video
    (clip,) = score_plausibility(video, pose_model=model).clips
    assert (clip.score.frames, clip.score.fps) == (230, 30)
    assert clip.score.scores.covers == "II III IV V VI"
    assert clip.score.metrics["joint_range"].frames > 100


@pytest.mark.slow
def test_a_shaking_picture_is_not_smoothed(model_and_video, tmp_path):
    import cv2

    model, video = model_and_video
    capture = cv2.VideoCapture(str(video))
    capture.set(cv2.CAP_PROP_POS_FRAMES, 110)
    picture = capture.read()[1][450:, 600:1200]  # the walker alone
    writer = cv2.VideoWriter(
        str(tmp_path / "a.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 30, picture.shape[1::-1]
    )
    for frame in range(30):
        writer.write(np.roll(picture, 8 * (frame % 2), axis=1))
    writer.release()
    movement = read_video(tmp_path / "a.avi", model)
    steps = abs(np.diff(movement.capsules[10:, 0, :, 0].mean(axis=1)))
    # She is about 400 pixels tall, and is given a height of about 1.7 m.
    assert np.median(steps) == approx(8 / 400 * 1.7, rel=0.25)


@pytest.mark.slow
def test_a_file_that_is_no_video_or_no_model_is_refused(model_and_video, tmp_path):
    model, video = model_and_video
    (tmp_path / "a.mp4").write_text("not a video")
    with pytest.raises(InputError, match="cannot be read as a video"):
        score_plausibility(tmp_path / "a.mp4", pose_model=model)
    with pytest.raises(InputError, match="not a Pose Landmarker"):
        score_plausibility(video, pose_model=tmp_path / "a.mp4")
