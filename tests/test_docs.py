"""Run the code blocks of the README and the manual. sphinx-build runs the gallery."""

import re
from pathlib import Path

import pytest

import skcolor

REPOSITORY_ROOT = Path(__file__).parents[1]
PYTHON_BLOCK_PATTERN = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGE_PATHS = [REPOSITORY_ROOT / "README.md", *sorted(REPOSITORY_ROOT.glob("docs/*.md"))]
CODE_BLOCKS_BY_PAGE = {
    path.name: code_blocks
    for path in PAGE_PATHS
    if (code_blocks := PYTHON_BLOCK_PATTERN.findall(path.read_text("utf-8")))
}


@pytest.mark.parametrize("page_name", CODE_BLOCKS_BY_PAGE)
def test_code_blocks_run(page_name, image_directory, monkeypatch):
    monkeypatch.chdir(image_directory.parent)
    source = "\n".join(CODE_BLOCKS_BY_PAGE[page_name])
    exec(compile(source, page_name, "exec"), {"__name__": "example"})


def test_api_reference_lists_all_public_names():
    documented_names = set((REPOSITORY_ROOT / "docs" / "api.rst").read_text("utf-8").split())
    assert (
        set(skcolor.__all__)
        - {"base", "datasets", "inspection", "io", "metrics", "presets", "testing", "workflows"}
        <= documented_names
    )
