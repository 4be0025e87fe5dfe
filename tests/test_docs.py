"""The manual's links lead somewhere, and its core examples run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = "", "docs", "backends", "benchmarks", "datasets"
PAGES = sorted(page for folder in FOLDERS for page in (ROOT / folder).glob("*.md"))
RUNNABLE = (
    "README.md",
    "docs/training.md",
    "docs/regression.md",
    "docs/scores.md",
    "docs/own-circuits.md",
    "docs/observables.md",
    "docs/qiskit.md",
    "docs/samples.md",
    "docs/kernels.md",
    "docs/pytorch.md",
    "docs/backends.md",
    "docs/add-a-backend.md",
    "docs/devices.md",
    "docs/pytket-backends.md",
)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for path, _, anchor in (
        link.partition("#")
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text("utf-8"))
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", RUNNABLE)
def test_python_examples_run_and_print(page, capsys):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {})
        assert capsys.readouterr().out
