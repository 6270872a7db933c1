"""Scores for reconstructions, and their tables and figures."""
