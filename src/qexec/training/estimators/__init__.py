"""Gradient estimators, one to a file. Each sends all its probes in one request."""
