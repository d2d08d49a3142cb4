"""The README and the manual: their code runs, and what they name exists."""

import re
import sys
from pathlib import Path

import pytest
from toolchain import CSRC, run

import cmlp

ROOT = Path(__file__).parents[1]
OPTIONAL_PACKAGES = "cffi", "dask", "numba", "onnx", "onnxruntime", "river", "sklearn", "torch"
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def python_blocks(text):
    """Each is padded with blank lines, so that a traceback gives the page's line number."""
    return ["\n" * text.count("\n", 0, m.start(1)) + m[1] for m in PYTHON_BLOCK.finditer(text)]


PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [page for page in PAGES if python_blocks(text_of(page))])
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    blocks = python_blocks(text_of(page))
    for package in OPTIONAL_PACKAGES:
        if any(package in block for block in blocks):
            pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks:
        exec(compile(block, ROOT / page, "exec"), namespace)


def test_the_maths_names_real_functions():
    citations = re.findall(r"((?:`\w+`,?\s)+)in\s`([\w/]+\.[ch])`", text_of("docs/maths.md"))
    assert citations
    for names, file in citations:
        source = (CSRC / file).read_text(encoding="utf-8")
        for name in re.findall(r"\w+", names):
            assert re.search(rf"^\w.*\b{name}\(", source, re.MULTILINE), f"{name} in {file}"


def test_the_api_page_shows_every_public_name(tmp_path):
    pytest.importorskip("mkdocstrings_handlers.python")
    run(Path(sys.executable), "-P", "-m", "mkdocs", "build", "--site-dir", tmp_path, cwd=ROOT)
    page = (tmp_path / "api" / "index.html").read_text(encoding="utf-8")
    members = [f"Network.{name}" for name in dir(cmlp.Network) if not name.startswith("_")]
    assert [name for name in cmlp.__all__ + members if f'id="cmlp.{name}"' not in page] == []
    assert "Make one update" in page  # a docstring that only the compiled module has
