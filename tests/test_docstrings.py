"""Every example in a docstring runs, and gives the output that it shows."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import proxfit

PACKAGE = Path(proxfit.__file__).parent
MODULES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text(encoding="utf-8")
]
PUBLIC = {
    name: getattr(module, name)
    for part in ("costs", "estimators", "paths", "plots", "pruning")
    for module in [import_module(f"proxfit.{part}")]
    for name in module.__all__
    if name not in ("Ensemble", "SizeCurve")
} | {name: getattr(proxfit, name) for name in ("Problem", "solve", "Result")}


def examples(name):
    # `Path` gives its package as its module, so it is found from there and not from its file.
    return [test for test in doctest.DocTestFinder().find(import_module(name)) if test.examples]


@pytest.mark.parametrize("name", sorted({*MODULES, *(v.__module__ for v in PUBLIC.values())}))
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    for test in examples(name):
        test.globs = {}  # an example must import what it uses
        runner.run(test)
    assert not runner.failures


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_is_run(name):
    thing = PUBLIC[name]
    assert f"{thing.__module__}.{thing.__name__}" in [t.name for t in examples(thing.__module__)]


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - {"Path", "Result"}))
def test_every_parameter_is_described(name):
    thing = PUBLIC[name]
    entries = re.findall(r"^\**(\w+(?:, \w+)*)(?: :.*)?$", inspect.getdoc(thing), re.MULTILINE)
    assert set(inspect.signature(thing).parameters) <= set(", ".join(entries).split(", "))
