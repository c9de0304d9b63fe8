"""Declared policies: their terms, and the TOML file."""
