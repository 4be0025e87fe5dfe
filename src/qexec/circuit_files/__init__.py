"""Reading OpenQASM and pytket's JSON, without running anything that a file says."""
