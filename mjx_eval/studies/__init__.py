"""Questions that take new runs to answer."""
