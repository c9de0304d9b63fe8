"""The jitted block. Nothing here reads or writes a file."""
