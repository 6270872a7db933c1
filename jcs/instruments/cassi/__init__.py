"""Coded-aperture snapshot spectral imaging: a mask, a disperser and one sensor."""
