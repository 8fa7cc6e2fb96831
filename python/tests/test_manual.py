"""The manual's Python, and the stubs."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gradlift

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/host-functions.md"])
def test_a_page_runs(page: str) -> None:
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {"__name__": "__main__"})


def test_the_docstring_runs() -> None:
    assert doctest.testmod(gradlift) == (0, 3)


def test_the_stubs_fit_the_native_module(tmp_path: Path) -> None:
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "gradlift._native"], cwd=tmp_path, check=True)
