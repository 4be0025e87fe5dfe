"""From sentences to diagrams, and from diagrams to circuits and tensor networks."""
