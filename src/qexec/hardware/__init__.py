"""Quantum chips: their calibration, compiling for them, and their noise."""
