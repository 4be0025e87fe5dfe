"""What is asked of a backend, and what comes back."""
