"""Published weights and datasets, and their cache."""
