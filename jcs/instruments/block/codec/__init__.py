"""Compressed files. docs/compression.md specifies the format, which every later release must still read."""
