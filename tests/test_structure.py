"""Imports go one way, from each layer to those before it."""

import ast
from pathlib import Path

import pytest

import fastlogreg

PACKAGE = Path(fastlogreg.__file__).parent
LAYERS = [
    {"costs", "devices", "notices"},
    {"kernels"},
    {"sources"},
    {"read"},
    {"remote"},
    {"objective"},
    {"solvers"},
    {"inference"},
    {"engine"},
    {"estimators"},
    {"__init__", "functions", "plot", "small_functions", "warm_up"},
]
# The numerical layers see a `Source`, and nothing of where its rows came from.
HIDDEN = {"objective": {"read", "remote"}, "solvers": {"read", "remote"}}
every_module = pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: str(path.relative_to(PACKAGE))
)


def layer(name):
    return next(i for i, names in enumerate(LAYERS) if name in names)


def imports(path):
    """The full name of everything that a module imports."""
    package = ("fastlogreg", *path.relative_to(PACKAGE).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)


@every_module
def test_imports(path):
    own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    for name in imports(path):
        if name[0] == "fastlogreg":
            assert layer(name[1]) <= layer(own) and name[1] not in HIDDEN.get(own, ()), name
        if name[0] == "sklearn":
            assert own not in ("kernels", "sources", "objective"), name
            assert own == "estimators" or name[1] in ("exceptions", "utils"), name
            assert not any(part.startswith("_") and not part.endswith("__") for part in name), name
        if name[0] in ("numba", "llvmlite"):
            assert own == "kernels", name
            assert name[1:2] != ["core"] or path.parent.name == "runtime", name
