"""The trackers that have a name."""
