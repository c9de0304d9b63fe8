"""The Robot record, kinematics, and the built-in robots."""
