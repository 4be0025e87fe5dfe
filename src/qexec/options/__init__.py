"""The keywords of the public calls. Flags and profiles derive from them."""
