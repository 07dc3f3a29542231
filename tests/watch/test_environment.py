"""Code, libraries and generators."""

import random
import time

import numpy as np
import torch
from encore_cache.host.watch.code import read_code
from encore_cache.host.watch.generators import Draws, Generators, pack_state, unpack_state
from encore_cache.host.watch.libraries import Libraries
from encore_cache.host.watch.pack_state import compare, tokens_of


def install(folder, name, version, *requires):
    for old in folder.glob(f"{name}-*"):
        old.rename(folder / "uninstalled")
    info = folder / f"{name}-{version}.dist-info"
    info.mkdir()
    (info / "RECORD").write_text(f"{name}_module/__init__.py,,\n")
    (info / "METADATA").write_text("".join(f"Requires-Dist: {it}\n" for it in requires))


def test_only_the_libraries_that_code_can_reach_count(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [str(tmp_path)])

    def counted():
        return Libraries().behind(["used_module", "tried_module"])

    install(tmp_path, "used", "1", "needed>=1", 'unrelated; extra == "colour"')
    install(tmp_path, "needed", "1")
    install(tmp_path, "unrelated", "1")
    assert counted() == {"used": "1", "needed": "1"}
    install(tmp_path, "needed", "2")
    install(tmp_path, "tried", "1")
    assert counted() == {"used": "1", "needed": "2", "tried": "1"}


def test_source_tells_what_a_pack_imports_and_looks_up(tmp_path):
    lines = (
        "import os, cv2 as cv",
        "def later():",
        "    from scipy.ndimage import zoom",
        "    importlib.import_module('sageattention'), os.getenv('MODE')",
        "    NODE_CLASS_MAPPINGS['Other Node']",
        "from .own import thing",
    )
    (tmp_path / "a.py").write_bytes("\r\n".join(lines).encode())
    code = read_code([tmp_path], time.time() + 1)
    assert code.imports == {"os", "cv2", "scipy", "sageattention"}
    assert (code.variables, code.nodes) == ({"MODE"}, {"Other Node"})
    assert code.digest == read_code([tmp_path], time.time() + 1).digest
    assert read_code([tmp_path], 0).digest != read_code([tmp_path], 0).digest


def test_generators_come_back_exactly():
    def draw():
        return torch.randn(3).tolist(), np.random.normal(), random.gauss(0, 1)

    generators = Generators()
    draw()  # each now holds the second half of a pair of normal numbers
    states = {name: pack_state(state) for name, state in generators.read().items()}
    expected = draw()
    generators.write({name: unpack_state(state) for name, state in states.items()})
    assert draw() == expected


def test_a_draw_counts_only_before_a_seed_and_even_if_the_state_is_put_back():
    generators = Generators()
    draws = Draws(generators, generators.read())
    draws.seed("python"), random.seed(1), random.random()
    saved = torch.get_rng_state()
    torch.rand(1), draws.overwrite("torch"), torch.set_rng_state(saved)
    draws.check()
    assert (draws.seeded, draws.drew) == ({"python"}, {"torch cpu"})


def test_a_memo_that_is_replaced_by_one_of_the_same_size_is_noticed():
    names, before, after = {"loaded": {"ckpt": [("a.ckpt", object())], "lora": []}}, {}, {}
    tokens_of(names, "pack", before)
    names["loaded"]["ckpt"][0] = ("b.ckpt", names["loaded"]["ckpt"][0][1])
    tokens_of(names, "pack", after)
    assert compare(before, after).has_memo and not compare(after, after).has_memo
