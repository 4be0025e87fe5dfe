"""Working with scikit-learn and lambeq."""
