"""What mjlab's and BeyondMimic's exporters write into an ONNX file about their policy.

Each value is read only when asked for, so a TOML file can stand in for one that makes no sense.
"""

import re

import numpy as np

from mjx_eval.data.g1 import JOINTS
from mjx_eval.support.errors import InputError
from mjx_eval.trackers.onnx.file import OnnxFile
from mjx_eval.trackers.policy.joints import joint_indices
from mjx_eval.trackers.policy.layout import Term

_TERMS = {
    "motion_anchor_pos_b": "anchor_pos",
    "motion_anchor_ori_b": "anchor_ori",
    "motion_ref_pos_b": "anchor_pos",
    "motion_ref_ori_b": "anchor_ori",
    "base_ang_vel": "gyro",
    "projected_gravity": "gravity",
    "joint_pos": "joint_pos_rel",
    "joint_vel": "joint_vel",
    "actions": "last_action",
}
_RESIDUAL = ("residual_joint_position", "reference_joint_position_residual")


class Metadata:
    def __init__(self, file: OnnxFile) -> None:
        self._values = {key: text for key, text in file.metadata.items() if text.strip()}
        self._name = file.path.name

    def words(self, *keys: str) -> list[str]:
        """The first of these keys that is there, split at the commas that are not in brackets."""
        text = next((self._values[key] for key in keys if key in self._values), "")
        return [word.strip() for word in re.findall(r"\s*\[[^\[\]]*\]|[^,]+", text)]

    def number(self, key: str) -> float | None:
        return self._numbers(key, self._values[key])[0] if key in self._values else None

    @property
    def joints(self) -> list[str]:
        return self.words("joint_names")

    @property
    def action_joints(self) -> list[str]:
        return self.words("action_target_names", "action_joint_names")

    @property
    def anchor(self) -> str | None:
        return self._values.get("anchor_body_name")

    def per_joint(self, key: str, order: list[int]) -> np.ndarray:
        """(29,) with NaN where it says nothing. `order` serves if it names no joints itself."""
        values = np.full(len(JOINTS), np.nan)
        if key in self._values:
            names = (key.startswith("action") and self.action_joints) or self.joints
            order = joint_indices(names) if names else order
            numbers = self._numbers(key, self._values[key])
            if len(numbers) not in (1, len(order)):
                raise self._fault(key, f"has {len(numbers)} values for {len(order)} joints")
            values[order] = numbers
        return values

    def centre(self, default_pose: np.ndarray, driven: list[int]) -> Term | None:
        (meaning, *_) = self.words("action_semantics") or ["joint_position"]
        if meaning not in ("joint_position", *_RESIDUAL):
            raise self._fault("action_semantics", f"is {meaning!r}", "the action's `centre`")
        usual = 0 if meaning in _RESIDUAL else default_pose
        # Exporters round to three decimals.
        if (abs(self.per_joint("action_offset", driven) - usual) > 2e-3).any():
            raise self._fault("action_offset", "is not the usual one", "the action's `centre`")
        return Term("ref_joint_pos_abs") if meaning in _RESIDUAL else None

    def observation(self) -> list[Term]:
        names = self.words("observation_names")
        histories, scales, clips = (
            self._per_term(len(names), default, *keys)
            for default, *keys in (
                ("1", "observation_history_lengths", "observation_terms_history_length"),
                ("1", "observation_terms_scale"),
                ("-inf inf", "observation_terms_clip"),
            )
        )
        return [
            Term(
                [self._term(name)],
                name=name,
                clip=None if np.isinf(clip).all() else clip,
                scale=scale if len(scale) > 1 else scale[0],
                history=max(1, int(history[0])),
            )
            for name, history, scale, clip in zip(names, histories, scales, clips, strict=True)
        ]

    def _term(self, name: str) -> Term:
        usual_command = self.words("command_names") in ([], ["motion"]) and (
            self.words("motion_command_class") in ([], ["MotionCommand"])
        )
        if name == "command" and usual_command:
            return Term(["ref_joint_pos_abs", "ref_joint_vel"], name="reference")
        if name == "base_lin_vel":
            # Isaac Lab takes it at the pelvis's centre of mass, and mjlab from the IMU.
            isaac = self.joints and joint_indices(self.joints) == joint_indices("isaac")
            return Term("base_com_lin_vel" if isaac else "imu_lin_vel")
        if name not in _TERMS:
            raise self._fault("observation_names", f"holds an unknown {name!r}", "`observation`")
        if not _TERMS[name].startswith("anchor"):
            return Term(_TERMS[name])
        if self.anchor is None:
            raise self._fault("anchor_body_name", "is missing", "`observation`")
        return Term(_TERMS[name], link=self.anchor)

    def _per_term(self, count: int, default: str, *keys: str) -> list[list[float]]:
        words = self.words(*keys) or [default] * count
        if len(words) != count:
            raise self._fault(keys[0], f"has {len(words)} values for {count}", "`observation`")
        return [self._numbers(keys[0], word) for word in words]

    def _numbers(self, key: str, text: str) -> list[float]:
        try:
            return [float(word) for word in re.split(r"[\s,;]+", text.strip(" []"))]
        except ValueError as error:
            raise self._fault(key, "is not a list of numbers") from error

    def _fault(self, key: str, cause: str, what: str = "that value") -> InputError:
        return InputError(f"{key} in the metadata of {self._name} {cause}; give {what} in TOML")
