"""Videos of the rollouts that a run stored."""

from mjx_eval.viz.video.videos import render_videos

__all__ = ["render_videos"]
