"""Finding, decoding and checking clips."""
