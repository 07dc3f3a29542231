"""Workflows on popular third-party packs survive a restart, with no setting changed."""

import re
import shutil
from types import SimpleNamespace

import pytest
from support.real_packs import WORKFLOWS, server_with_packs
from support.real_packs.rounds import EDITED, SEEDS, edit_files, outcomes, plain_bits

pytestmark = pytest.mark.persistence

ALWAYS_RUN = {
    "easy kSampler": ("sampler", "it is an output node|draws unseeded random numbers"),
    "easy fullkSampler": ("sampler", "it is an output node|draws unseeded random numbers"),
}
RESTORED = [name for name in WORKFLOWS if name not in ALWAYS_RUN]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    server = server_with_packs(tmp_path_factory.mktemp("plain"), encore=None)
    server.add_pack("finite")
    with server:
        original = plain_bits(server, WORKFLOWS)
        edit_files(server)
        edited = plain_bits(server.restart(), EDITED)
    shutil.rmtree(server.base)
    return SimpleNamespace(original=original, edited=edited)


@pytest.fixture(scope="module")
def cached(tmp_path_factory):
    with server_with_packs(tmp_path_factory.mktemp("cached")) as server:
        server.restart()  # some packs write their settings at the first start, and read them later
        first = outcomes(server, WORKFLOWS, apart=True)
        restarted = outcomes(server.restart(), WORKFLOWS, cold=True)
        edit_files(server)
        edited = outcomes(server.restart(), EDITED)
    shutil.rmtree(server.base)
    return SimpleNamespace(first=first, restarted=restarted, edited=edited)


@pytest.mark.parametrize("name", WORKFLOWS)
def test_each_seed_gives_the_bits_of_a_host_without_encore(plain, cached, name):
    expected = [plain.original[name, seed] for seed in SEEDS]
    assert len(set(expected)) == len(SEEDS)
    assert [cached.first[name, seed].bits for seed in SEEDS] == expected
    assert [cached.restarted[name, seed].bits for seed in SEEDS] == expected


@pytest.mark.parametrize("name", ALWAYS_RUN)
def test_what_runs_again_says_why(cached, name):
    id, reason = ALWAYS_RUN[name]
    assert re.search(reason, cached.restarted[name, SEEDS[0]].records[id]["reason"])


@pytest.mark.parametrize("name", RESTORED)
def test_no_loader_or_sampler_runs_after_a_restart(cached, name):
    for seed in SEEDS:
        outcome = cached.restarted[name, seed]
        assert not outcome.costly, outcome.records


@pytest.mark.parametrize("name", EDITED)
def test_an_edited_wildcard_file_or_frame_misses(plain, cached, name):
    for seed in SEEDS:
        assert plain.edited[name, seed] != plain.original[name, seed]
        assert "sampler" in cached.edited[name, seed].executed
        assert cached.edited[name, seed].bits == plain.edited[name, seed]
