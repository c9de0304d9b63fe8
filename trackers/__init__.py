"""Policies that make a robot follow a clip."""

from mjx_eval.trackers.loading import BUILT_IN, load_sonic, load_tracker
from mjx_eval.trackers.tracker import Action, Gains, Observation, Tracker

__all__ = ["BUILT_IN", "Action", "Gains", "Observation", "Tracker", "load_sonic", "load_tracker"]
