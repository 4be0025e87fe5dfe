"""The compiled interpreter. It allocates nothing, and holds no lock."""
