"""Backends turn angles into tallies. They never see labels, costs or weights."""
