"""Spending, the caps on it, and forecasts."""
