"""Batched, differentiable statetensor simulation in JAX."""
