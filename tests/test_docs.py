"""Every Python example in the README and the manual runs, in order within its page.

So does every example in a docstring.
"""

import doctest
import importlib
import inspect
import pkgutil
import re
import tomllib
from pathlib import Path

import matplotlib
import pytest

import fastlogreg

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def can_import(name):
    """onnxruntime has no build for the newest Python."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if EXAMPLE.search(p.read_text(encoding="utf-8"))],
    ids=lambda p: p.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        if "onnxruntime" not in example or can_import("onnxruntime"):
            exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def docstrings_with_examples():
    for found in pkgutil.walk_packages(fastlogreg.__path__, "fastlogreg."):
        tests = doctest.DocTestFinder().find(importlib.import_module(found.name), globs={})
        yield from (test for test in tests if test.examples)


DOCTESTS = list(docstrings_with_examples())
ESTIMATORS = fastlogreg.LogisticRegression, fastlogreg.LogisticRegressionCV
OURS = "fastlogreg.estimators.", "fastlogreg.functions", "fastlogreg.warm_up"
PUBLIC = {
    value.__qualname__: value
    for value in [getattr(fastlogreg, name) for name in fastlogreg.__all__]
    + [getattr(cls, name) for cls in ESTIMATORS for name in dir(cls) if name[0] != "_"]
    if callable(value) and value.__module__.startswith(OURS)
}
PUBLIC.pop(fastlogreg.LogisticRegression.summary.__qualname__, None)


@pytest.mark.parametrize("test", DOCTESTS, ids=lambda test: test.name)
def test_docstring_examples_run(test, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    assert not doctest.DocTestRunner(verbose=False).run(test).failed


@pytest.mark.parametrize("name", PUBLIC)
def test_public_docstrings_name_every_parameter_and_have_examples_that_run(name):
    text = inspect.getdoc(PUBLIC[name])
    headings = " ".join(re.findall(r"^[\w*].*", text.partition("Parameters\n---")[2], re.MULTILINE))
    for parameter in inspect.signature(PUBLIC[name]).parameters.keys() - {"self"}:
        assert re.search(rf"\b{parameter}\b", headings), parameter
    assert PUBLIC[name].__doc__ in [test.docstring for test in DOCTESTS]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_estimators_source_can_be_shown(estimator):
    assert "def __init__" in inspect.getsource(estimator)


def test_the_version_has_one_source():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    assert "version" not in project["project"]
    assert project["tool"]["setuptools"]["dynamic"]["version"]["attr"] == "fastlogreg.__version__"
    assert re.match(r"\d+\.\d+\.\d+", fastlogreg.__version__)
