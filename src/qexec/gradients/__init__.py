"""Slopes of whatever is measured, in the angles of its circuits. One method to a file."""
