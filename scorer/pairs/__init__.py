"""Preference pairs, their labels, and the Align Rate."""
