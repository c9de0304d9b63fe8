"""Plumbing that knows nothing of robots: errors, files, limits, formats and safe readers."""
