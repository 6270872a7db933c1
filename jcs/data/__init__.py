"""Scenes for training and evaluation: sources, conversion to signals, patches and batches."""
