"""Run folders, and the life of a run: starting, looping, resuming and scoring."""
