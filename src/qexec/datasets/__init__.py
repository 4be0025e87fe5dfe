"""Built-in data sets, and readers for users' files."""
