"""Paid jobs at a vendor: the journal, bills, and the adapters for IBM and pytket."""
