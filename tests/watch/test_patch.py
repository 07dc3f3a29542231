"""The wrapper that every patch uses."""

import asyncio
import sys
import types

import pytest
from encore_cache.host.patches.patch import Patch, replace_copies


@pytest.fixture
def host(monkeypatch):
    module = types.ModuleType("a_host")
    module.calls = []

    def find(folder, name="none"):
        module.calls.append(name)
        return 1 / len(folder)

    async def run(folder):
        return find(folder)

    module.find, module.run, module.copy = find, run, find
    monkeypatch.setitem(sys.modules, "a_host", module)
    return module


def failing_before(folder):
    raise RuntimeError


def failing_after(folder):
    try:
        yield
    finally:
        raise RuntimeError


@pytest.mark.parametrize("hook", [failing_before, failing_after, lambda: None])
def test_the_target_runs_once_and_keeps_its_result_and_its_error(host, hook):
    faults = []
    for name in ("find", "run"):
        assert Patch(
            f"a_host:{name}", ("folder",), hook, "", on_fault=lambda: faults.append(1)
        ).install()
    assert host.find(folder="ab", name="x") == asyncio.run(host.run("ab")) == 0.5
    with pytest.raises(ZeroDivisionError):
        host.find("")
    assert host.calls == ["x", "none", "none"] and len(faults) == 3


def test_a_missing_target_or_another_signature_is_left_alone(host):
    for target, parameters in (
        ("a_host:gone", ()),
        ("no_host:find", ()),
        ("a_host:find", ("kind",)),
    ):
        assert not Patch(target, parameters, print, "").install()
    assert host.find is host.copy


def test_copies_made_by_an_import_are_wrapped_too(host):
    heard = []
    patch = Patch("a_host:find", ("folder", "name?"), lambda *given: heard.append(given), "")
    patch.install(), replace_copies([patch], [vars(host)])
    host.copy("a"), host.copy(name="b", folder="c")
    assert heard == [("a", None), ("c", "b")]
