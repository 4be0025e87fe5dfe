"""The schemas of stored files. Names here are those on the disk, and never follow a rename."""
