"""The public calls, and their results."""
