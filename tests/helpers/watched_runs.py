"""Two small real runs, for the tests of reports and videos."""

import dataclasses

from mjx_eval import Conditions
from mjx_eval.data.generate import generated_motion
from mjx_eval.results.stored_rollout import rollout_path

MARKUP = "</script><img src=x onerror=alert(1)>&amp; \"'{{ 7*7 }} \u6b69"


def stiff_and_soft(evaluator, folder):
    """With its own gains pd passes `reach`, and with weak motors nothing."""
    lengths = {"wave": 300, "reach": 80, "walk": 200, "sprint": 120, "jump": 150}
    motions = [generated_motion(kind, frames) for kind, frames in lengths.items()]
    motions[-1] = dataclasses.replace(
        motions[-1], name=f"name{MARKUP}", family=f"family{MARKUP}", description=f"about{MARKUP}"
    )
    weak = Conditions(torque_limit_scale=0.02)
    return (
        evaluator.run(motions, out=folder / "stiff"),
        evaluator.run(motions, conditions=weak, out=folder / "soft"),
    )


def diverged(run, sound, folder):
    """A run of one oddly named clip, whose robot blew up after `sound` frames."""
    clip = dataclasses.replace(
        run.clips[1],
        clip=f"../{MARKUP}",
        ending="diverged",
        nonfinite_frame=sound,
        termination_step=sound + 1,
        metrics={"score": None},
        window_logits=[],
    )
    trace, _ = rollout = run.rollout(clip)
    robot = trace.robot._make(array if array is None else array[:sound] for array in trace.robot)
    (folder / "rollouts").mkdir()
    rollout._replace(trace=trace._replace(robot=robot)).save(rollout_path(folder, clip.traj_id))
    return dataclasses.replace(run, clips=[clip], folder=folder)
