"""Costs, gradient estimators and the training loop."""
