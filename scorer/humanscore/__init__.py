"""HumanScore's features, model and checkpoints, and the proxy."""
