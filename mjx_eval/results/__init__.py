"""Rows, summaries, intervals, provenance and the run folder. Nothing here imports JAX."""
