"""Write the manual's programs into a folder, one to a file, for a type checker."""

import re
import sys
from pathlib import Path

root = Path(__file__).parents[1]
for page in (root / "README.md", *(root / "docs").glob("*.md")):
    for at, block in enumerate(
        re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    ):
        Path(sys.argv[1], f"{page.stem.replace('-', '_')}_page_{at}.py").write_text(block, "utf-8")
