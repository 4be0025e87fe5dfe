"""The schemas of stored files."""
