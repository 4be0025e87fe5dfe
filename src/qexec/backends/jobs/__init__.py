"""Jobs at a provider: splitting, the journal, and the runner that joins them."""
