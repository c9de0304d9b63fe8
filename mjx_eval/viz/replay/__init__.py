"""The robot, drawn in a web page."""
