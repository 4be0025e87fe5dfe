"""A stand-in for IBM Quantum on loopback, which drives the real client unpatched."""
