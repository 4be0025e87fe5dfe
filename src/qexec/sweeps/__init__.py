"""Training over many seeds and settings."""
