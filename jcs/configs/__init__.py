"""Bundled experiments: one short file each, which sets `config`."""
