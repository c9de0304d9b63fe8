"""`root_pos`, `root_rot` and `dof_pos`: GMR, TWIST2 and GMT pickles, and Humanoid-GPT's NPZs."""

from mjx_eval.data.clip import BENCHMARK_RATE
from mjx_eval.data.motions.formats.layout import Layout, Recording, stored_joints
from mjx_eval.data.motions.formats.source import Source


def _read(source: Source) -> Recording:
    npz = source.path.suffix.lower() == ".npz"
    return Recording(
        source.frames("root_pos", 3),
        source.frames("root_rot", 4),
        stored_joints(source, source.frames("dof_pos", None)),
        source.rate(),
        quat_order=None if npz else "xyzw",
        usual_fps=BENCHMARK_RATE if npz else None,
    )


LAYOUT = Layout("GMR", lambda source: source.has("root_pos", "root_rot", "dof_pos"), _read)
