"""The step, the loop, its settings and its run folder."""
