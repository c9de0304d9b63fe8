"""The host's side of a run: planning, scheduling and keeping what comes back."""
