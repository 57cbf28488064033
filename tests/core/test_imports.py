"""Imports go one way, as docs/architecture.md draws it."""

import ast
from pathlib import Path

import sojourn

# Each may import only from the lines above its own.
LAYERS = [
    "arrays catalogue errors printable",
    "engine product_limit settings",
    "baselines optimize records",
    "results",
    "estimator files",
    "hazards jump",
    "checkup drafts plots",
    "report",
    "cli",
    "__init__ __main__",
]
# `fit.plot` and `fit.report` load these when they are called.
UPWARD = {("estimator", "plots"), ("estimator", "report")}
HEIGHTS = {name: height for height, layer in enumerate(LAYERS) for name in layer.split()}
SOURCE = Path(sojourn.__file__).parent


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{each.name}" for each in node.names)
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)


def test_imports_go_down():
    found = {}
    for path in SOURCE.rglob("*.py"):
        importer = path.relative_to(SOURCE).parts[0].removesuffix(".py")
        assert importer in HEIGHTS, f"Give {importer} a place in LAYERS."
        for package, part, *_ in (f"{name}.".split(".") for name in imported_by(path)):
            if package == "sojourn" and part != importer and HEIGHTS.get(part, -1) >= HEIGHTS[importer]:
                found[importer, part] = path.name
    assert set(found) == UPWARD, found
