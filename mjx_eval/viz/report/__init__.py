"""A self-contained web page about runs, and the 3D replay that it plays."""

from mjx_eval.viz.report.page import watch, write_report

__all__ = ["watch", "write_report"]
