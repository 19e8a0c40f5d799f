"""Runs every snippet of the manual and every example."""

import doctest
import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
SNIPPET = re.compile(r"^```(?:python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize("page", [p for p in PAGES if SNIPPET.search(p.read_text("utf-8"))], ids=lambda p: p.name)
def test_snippets(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for match in SNIPPET.finditer(text):
        line = text.count("\n", 0, match.start(1))
        if match[1].startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(match[1], namespace, page.name, str(page), line)
            runner.run(test, clear_globs=False)
            namespace = test.globs
        else:
            exec(compile("\n" * line + match[1], page, "exec"), namespace)
    assert runner.failures == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_examples(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
    assert Path(f"{script.stem}.png").read_bytes().startswith(b"\x89PNG")


def test_the_reference_matches_the_docstrings():
    generated = runpy.run_path(str(ROOT / "docs/reference.py"))["build_page"]()
    assert (ROOT / "docs/reference.md").read_text("utf-8") == generated, "run `python docs/reference.py`"
