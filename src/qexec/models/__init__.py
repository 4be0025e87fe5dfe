"""Models turn weights and inputs into angles."""
