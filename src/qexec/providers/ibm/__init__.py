"""IBM Quantum: the account, the limits, and the adapter."""
