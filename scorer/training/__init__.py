"""Training a scorer on pairs."""
