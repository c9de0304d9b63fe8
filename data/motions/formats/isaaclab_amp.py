"""Isaac Lab's AMP motions: named joints and named bodies."""

from mjx_eval.data.motions.formats.layout import Layout, Recording, joints_by_name, pelvis_among
from mjx_eval.data.motions.formats.source import Source

_KEYS = ("dof_names", "body_names", "dof_positions", "body_positions", "body_rotations")


def _read(source: Source) -> Recording:
    bodies = source.frames("body_positions", None, 3)
    pelvis = pelvis_among(bodies, source.names("body_names"))
    return Recording(
        bodies[:, pelvis],
        source.frames("body_rotations", bodies.shape[1], 4)[:, pelvis],
        joints_by_name(
            source.frames("dof_positions", None), source.names("dof_names") or [], source.robot
        ),
        source.rate(),
        bodies=bodies,
    )


LAYOUT = Layout("Isaac Lab AMP", lambda source: source.has(*_KEYS), _read)
