"""The noisy simulator: density matrices as real Pauli coefficients, and their gradients."""
