"""The examples in the docstrings."""

import doctest
import importlib
import inspect
from pathlib import Path

import pytest

import jcs

ROOT = Path(jcs.__file__).parents[1]
FILES = (path for folder in ("jcs", "kernels") for path in sorted((ROOT / folder).rglob("*.py")))
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("kernels.")
    for path in FILES
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted and not failed


@pytest.mark.parametrize("name", sorted(set(jcs.__all__) - {"InputError"}))
def test_each_public_name_has_an_example(name):
    assert ">>> " in inspect.getdoc(getattr(jcs, name))
