"""Replays, reports and videos."""
