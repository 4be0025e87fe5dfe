"""Plumbing that every layer uses: arrays, files, limits, imports and seeds."""
