import os
import shutil
import stat

import pytest
from encore_cache.cache_backend import journal
from encore_cache.cli.main import main
from support.platforms import posix_only

A, B, C = (letter * 32 for letter in "abc")
JOB, OTHER_JOB = "1" * 32, "2" * 32


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture
def start(home):
    """A host's journal, and the jobs that it took over. Closing it is all that a crash does."""
    started = []

    def start(host, *jobs):
        started.append(files := journal.Journal(home, host))
        found = files.open()
        for name in jobs:
            files.write(name, '{"of": "it"}', '["a secret prompt"]')
        return files, sorted(found)

    yield start
    for files in started:
        files.close()


def test_a_job_and_its_state_pass_from_process_to_process(start, home):
    first, _ = start(A, JOB, OTHER_JOB)
    first.set_state(JOB, "running")
    first.close()
    start(A)[0].close()
    third, found = start(B)  # a restart on another port
    assert found == [JOB, OTHER_JOB]
    assert [third.state(name) for name in found] == ["running", "waiting"]
    assert (third.summary(JOB), third.content(JOB)) == ({"of": "it"}, ["a secret prompt"])
    assert sum(path.is_dir() for path in (home / "queue").iterdir()) == 1


@pytest.mark.parametrize("second_host", [A, B])
def test_a_living_host_keeps_its_jobs(start, second_host):
    first, _ = start(A, JOB)
    assert start(second_host)[1] == [] and first.names() == {JOB}


def test_two_hosts_that_both_died_each_get_their_own_jobs_back(start):
    for files, _ in (start(A, JOB), start(B, OTHER_JOB)):
        files.close()
    for host, expected in ((B, OTHER_JOB), (A, JOB)) * 2:
        files, found = start(host)
        assert found == [expected]
        files.close()


def test_the_folder_may_be_deleted_under_a_running_host(start, home):
    first, _ = start(A)
    if os.name != "nt":  # Windows refuses while the lock is held
        shutil.rmtree(home)
    first.write(JOB, "{}", "{}")
    assert start(B)[1] == [] and first.names() == {JOB}


def test_the_clear_command_empties_every_hosts_journal_and_nothing_else(start, home):
    living, _ = start(A, JOB)
    start(B, OTHER_JOB)[0].close()
    theirs = home / "queue" / "notes.job"
    theirs.touch()
    assert main(["clear", "--yes"]) == 0
    files = [path for path in home.rglob("*") if path.is_file() and path.suffix != ".lock"]
    assert not any(b"secret" in path.read_bytes() for path in files)
    assert living.names() == set() and theirs.exists()


@posix_only
def test_it_is_private(start, home):
    home.mkdir(0o755)
    start(A, JOB)
    for path in (home / "queue", *home.rglob("*.job")):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
