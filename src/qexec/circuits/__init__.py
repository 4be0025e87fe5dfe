"""Circuits in the one form that every backend shares."""
