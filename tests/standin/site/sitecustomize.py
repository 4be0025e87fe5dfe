"""On `PYTHONPATH` during the tests, so that every Python process they start is guarded too."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[1] / "guard.py"))["install"]()
