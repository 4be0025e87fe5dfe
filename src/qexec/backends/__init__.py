"""The contract, the backends that meet it, and the wrappers around them."""
