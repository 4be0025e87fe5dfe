"""pytket's extensions as devices, and what is known of each."""
