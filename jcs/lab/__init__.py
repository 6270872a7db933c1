"""Real instruments: bare captures, their calibration, and patterns to load into hardware."""
