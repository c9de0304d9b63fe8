"""Flags that say which clips a command reads. The aliases are the reference harness's."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from tyro.conf import Positional, arg

if TYPE_CHECKING:
    from mjx_eval.data.motions.find import MotionList


@dataclass(frozen=True, kw_only=True)
class ClipOptions:
    """How clips are read and selected. The fields are the keywords of `survey_motions`."""

    manifest: Annotated[str | None, arg(aliases=["--test-json"], metavar="FILE")] = None
    """A manifest whose paths start from the folder of clips, and not from its own."""
    fps: float | None = None
    """The frame rate of files that store none."""
    quat_order: Literal["wxyz", "xyzw"] | None = None
    """The quaternion order of files that do not tell it."""
    joint_order: Literal["mujoco", "isaac", "asap23", "unitree23"] | None = None
    """The joint order of files that do not tell it. The last two are the 23-joint G1s."""
    families: Annotated[tuple[str, ...], arg(aliases=["--categories"])] = ()
    """Only the clips of these families."""
    match: str | None = None
    """Only the clips whose name holds this text; * and ? are wildcards."""
    limit: Annotated[int | None, arg(aliases=["--max-trajs"])] = None
    """Only the first so many clips."""
    skip_flipped: bool = False
    """Leave out clips whose name holds _flipped."""

    def clip_options(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(ClipOptions)}


@dataclass(frozen=True, kw_only=True)
class MotionOptions(ClipOptions):
    motions: Annotated[str, arg(aliases=["--mocap-path"], metavar="PATH")]
    """A motion file, a folder, a manifest, `humantracker` or `demo`."""
    skip_invalid: bool = False
    """Go on without the clips that cannot be read, and name them."""

    def find_motions(self) -> "MotionList":
        from mjx_eval.data.motions.find import find_motions

        return find_motions(self.motions, skip_invalid=self.skip_invalid, **self.clip_options())


SourceArgument = Annotated[
    Positional[str],
    arg(metavar="SRC", help="A motion file, a folder, a manifest, `humantracker` or `demo`."),
]
