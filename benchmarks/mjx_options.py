"""What each of MJX-JAX's own options gains over bare stepping of the unmodified scene."""

import mujoco
import numpy as np
import tyro
from baselines import bare_mjx, bare_model

from mjx_eval.cli.console import show
from mjx_eval.data.generate import generate_clip
from mjx_eval.support.program_cache import cache_compiled_programs
from mjx_eval.support.tables import Table
from mjx_eval.trackers.builtin.pd import GAINS

OPTIONS: list[dict[str, int]] = [
    {},
    {"max_contact_points": 20},
    {"max_contact_points": 16},
    {"max_geom_pairs": 8},
]


def main(lanes: int = 32, frames: int = 10, rounds: int = 5) -> None:
    cache_compiled_programs()
    qpos = generate_clip("lift", frames).qpos
    models = {str(options or "unmodified"): bare_model(GAINS, **options) for options in OPTIONS}
    models["sparse Jacobian"] = bare_model(GAINS)
    for name, model in models.items():
        layout = mujoco.mjtJacobian
        model.opt.jacobian = layout.mjJAC_SPARSE if "sparse" in name else layout.mjJAC_DENSE
    timers = [bare_mjx(model, "jax", lanes, qpos[0], qpos[:, 7:]) for model in models.values()]
    # In turn, so that a machine whose speed drifts favours none of them.
    medians = np.median([[timer() for timer in timers] for _ in range(rounds)], axis=0)
    rates = dict(zip(models, medians, strict=True))
    rows = [
        [name, f"{rate:,.0f}", f"{rate / rates['unmodified']:.2f}"] for name, rate in rates.items()
    ]
    show(Table(["Option", "Frames/s", "Gain"], rows, f"MJX-JAX, {lanes} lanes"))


if __name__ == "__main__":
    tyro.cli(main)
