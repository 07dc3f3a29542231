import contextlib
import json
import os
import subprocess
import sys
import threading
import time
import uuid

import numpy as np
import pytest
from encore_cache.cache_backend import reports, settings
from encore_cache.cache_backend.entries import Blob, StoreError
from encore_cache.cache_backend.machine import Machine
from encore_cache.cache_backend.remote import link, records
from encore_cache.cache_backend.remote.bucket import Bucket
from encore_cache.cache_backend.remote.expiry import prune_remote
from encore_cache.cli.main import main
from encore_cache.upscaler.model.network import Network
from support import s3
from support.comfy import wait_for
from support.farm import run_farm
from support.jobs import noise, upscale
from support.material import random_model
from support.stores import has, open_store, put, subject, value_of

PATIENCE = link.Link.patience


@pytest.fixture(autouse=True)
def _a_busy_machine_is_no_slow_remote(monkeypatch):
    monkeypatch.setattr(link.Link, "patience", 60)


@pytest.fixture
def use_s3(monkeypatch, s3_server):
    def use(user="writer", port=s3_server.port):
        for name, value in s3.environ(port, user).items():
            monkeypatch.setenv(name, value)

    use()
    return use


@pytest.fixture(params=["s3", "folder"])
def url(request, tmp_path):
    if request.param == "s3":
        request.getfixturevalue("use_s3")
        return f"s3://{s3.BUCKET}/{uuid.uuid4().hex}/a b"
    (tmp_path / "näs share").mkdir()
    return (tmp_path / "näs share").as_uri()


only_s3 = pytest.mark.parametrize("url", ["s3"], indirect=True)
only_folder = pytest.mark.parametrize("url", ["folder"], indirect=True)


@pytest.fixture
def worker(url, tmp_path):
    with contextlib.ExitStack() as stack:

        def make(name=None, **flags):
            return stack.enter_context(
                open_store(tmp_path / (name or uuid.uuid4().hex), remote=url, **flags)
            )

        yield make


def publish(worker, *names):
    with worker() as store:
        for name in names:
            put(store, name)


def test_what_one_worker_stored_is_a_hit_on_another_and_then_local(worker):
    publish(worker, "a")
    other = worker()
    assert has(other, "a") and has(other, "a") and not has(other, "b")
    other.flush()
    stats = reports.stats(other)
    assert (stats["remote_hits"], stats["validated_hits"], stats["remote_writes"]) == (1, 2, 0)


def test_upscales_and_their_tiles_are_shared(worker, monkeypatch):
    model, frames = random_model(), noise(100, 130)
    with worker() as first:
        expected, _ = upscale(model, frames, first, tile=32)
    with monkeypatch.context() as patch:
        patch.setattr(Network, "__call__", None)
        result, outcome = upscale(model, frames, worker(), tile=32)
    assert outcome.miss is None and np.array_equal(result, expected)
    frames[0, 10, 10] = 0
    result, outcome = upscale(model, frames, worker(), tile=32)
    assert (outcome.tiles_reused, outcome.tiles) == (11, 12)
    assert np.array_equal(result, upscale(model, frames, tile=32)[0])


@only_folder
def test_a_file_is_shared_without_its_tiles_being_fetched(url, tmp_path, capsys):
    from PIL import Image

    Image.fromarray((noise(200, 200)[0] * 255).astype("u1")).save(tmp_path / "in.png")
    for name in "ab":
        flags = ["--cache-dir", tmp_path / name, "--remote", url, "--min-free", "0"]
        main(
            list(map(str, ["upscale", tmp_path / "in.png", "-o", tmp_path / f"{name}.png", *flags]))
        )
    assert "HIT" in capsys.readouterr().out
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes()
    with open_store(tmp_path / "b") as store:
        assert reports.stats(store)["bytes"] < 400 * 400 * 6


def test_what_is_quicker_to_compute_is_not_fetched(worker):
    with worker() as first:
        first.put(subject("cheap"), [value_of("cheap", 2_000_000)], {}, 0.001)
    assert not has(worker(), "cheap", 2_000_000)


@only_folder
def test_the_time_that_the_client_takes_to_load_is_not_held_against_the_remote(worker, monkeypatch):
    def load_slowly(url):
        time.sleep(PATIENCE * 1.5)
        return Bucket(url)

    publish(worker, "a")
    monkeypatch.setattr(link.Link, "patience", PATIENCE)
    monkeypatch.setattr(link, "Bucket", load_slowly)
    assert has(worker(), "a")


def test_a_read_only_worker_publishes_nothing(worker):
    publish(worker, "a")
    with worker(remote_read_only="on") as reader:
        assert has(reader, "a")
        put(reader, "b")
    assert not has(worker(), "b")


GOOD = Blob.of(value_of("a"))


@only_folder
@pytest.mark.parametrize(
    "manifest",
    [
        None,
        {},
        [[["../../../etc/passwd", 5]], {}, 1],
        [[[GOOD.digest, 2**39]], {}, 1e6],
        [[[GOOD.digest, 999]], {}, 1],
        [[[GOOD.digest, -1]], {}, 1],
        [[["0" * 32, 1000]], {}, 1],
        [[GOOD], [], 1],
        [[GOOD], {}, float("nan")],
        [[GOOD], {"padding": "x" * records.LARGEST}, 1],
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_manifest_is_only_a_miss(worker, url, manifest):
    publish(worker, "a")
    name = records.name_of("entries", subject("a").key.digest)
    Bucket(url).put(name, records.pack(name, manifest))
    assert not has(worker(), "a")


@only_folder
@pytest.mark.parametrize(
    "meta",
    [
        {},
        {"shape": 5},
        {"shape": [1, 18, 18, 3], "tiles": "x"},
        {"shape": [1, 18, 18, 3], "tiles": 1},
    ],
)
def test_a_sealed_manifest_of_nonsense_is_rebuilt(worker, url, meta):
    model, frames = random_model(), noise(9, 9)
    with worker() as first:
        expected, outcome = upscale(model, frames, first)
        put(first, "a")
    name = records.name_of("entries", outcome.key)
    Bucket(url).put(name, records.pack(name, [[GOOD], meta, 1]))
    assert np.array_equal(upscale(model, frames, worker())[0], expected)


def test_a_misplaced_manifest_and_a_changed_or_expired_blob_miss(worker, url):
    publish(worker, "a", "b", "c", "d")
    bucket = Bucket(url)
    entry_a, entry_d = (records.name_of("entries", subject(n).key.digest) for n in "ad")
    blob_b, blob_c = (records.name_of("blobs", Blob.of(value_of(n)).digest) for n in "bc")
    bucket.put(entry_a, bucket.get(entry_d, 10**6))
    bucket.put(blob_b, value_of("other"))
    bucket.delete([blob_c])
    assert [has(worker(), name) for name in "abcd"] == [False, False, False, True]
    publish(worker, "a", "b", "c")
    assert all(has(worker(), name) for name in "abc")


def test_racing_writers_leave_one_whole_result(worker):
    racers = [worker() for _ in range(4)]
    for at, racer in enumerate(racers):
        racer.put(subject("key"), [value_of(f"{at} {part}") for part in range(8)], {"by": at}, 9)
    for racer in racers:
        racer.close()
    hit = worker().fetch(subject("key"), lambda manifest, read: list(map(read, manifest.blobs)))
    assert np.array_equal(hit.value, [value_of(f"{hit.manifest.meta['by']} {n}") for n in range(8)])


def test_prune_goes_by_age_through_many_pages_and_spares_other_files(worker, url):
    publish(worker, "a")
    bucket, chosen = Bucket(url), worker().settings
    theirs = f"{records.FOLDER}/entries/notes.txt"
    for name in (theirs, *(records.name_of("entries", f"{n:032x}") for n in range(1100))):
        bucket.put(name, value_of("x", 1))

    def prune(days, dry_run=False):
        return prune_remote(
            chosen, time.time() + days * 86400, dry_run=dry_run, progress=max
        ).entries

    assert (prune(6), prune(8, dry_run=True)) == (0, 1101) and has(worker(), "a")
    assert prune(8) == 1101
    assert [name for page in bucket.pages(records.FOLDER) for name, *_ in page] == [theirs]


@only_folder
def test_the_prune_command(worker, url, capsys, monkeypatch):
    publish(worker, "a")
    monkeypatch.setenv("ENCORE_REMOTE", url)
    assert main(["prune", "--remote", "--ttl", "1ms", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["entries"] == 1


@only_s3
def test_a_hanging_remote_is_waited_for_once_and_gets_its_writes_when_it_is_back(
    worker, use_s3, s3_server, monkeypatch
):
    monkeypatch.setattr(link.Link, "patience", PATIENCE)
    with s3.Proxy(s3_server.port) as proxy:
        use_s3(port=proxy.port)
        proxy.hang = True
        with worker("same") as first:
            assert not any(has(first, name) for name in "abc")
            assert put(first, "a").failure is None and has(first, "a")
        second = worker("same")  # a later process knows too
        assert not has(second, "d") and "slow" in reports.stats(second)["remote"]["failure"]
        assert sum("/entries/" in request for request in proxy.requests) == 1
        put(second, "d")
        monkeypatch.setattr(link.Link, "patience", 10)
        proxy.hang = False
        wait_for(lambda: reports.stats(second)["remote_writes"])
        assert has(worker(), "d")


@only_s3
def test_refusals_are_shown_and_no_secret_is(worker, use_s3, caplog, tmp_path):
    publish(worker, "a")
    use_s3("reader")
    reader = worker()
    put(reader, "b")
    wait_for(lambda: reports.stats(reader)["remote"]["failure"] == "it refuses writes")
    assert has(reader, "a")
    use_s3("stranger")
    with worker() as stranger:
        assert not has(stranger, "a")
        report = reports.stats(stranger)
    assert report["remote"]["failure"] == "it refuses these credentials"
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "secret-key" not in caplog.text + str(report) and b"secret-key" not in stored
    with pytest.raises(settings.SettingError) as refusal:
        settings.load(tmp_path, {"remote": "s3://user:hunter2@bucket"}, {})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("status", "code", "cause"),
    [
        (301, "PermanentRedirect", "another region"),
        (400, "AuthorizationHeaderMalformed", "another region"),
        (400, "IllegalLocationConstraintException", "another region"),
        (400, "ExpiredToken", "token has expired"),
        (400, "InvalidBucketName", "HTTP 400"),
        (403, "RequestTimeTooSkewed", "clock"),
        (404, "NoSuchBucket", "no bucket"),
        (500, "InternalError", "fault of its own"),
        (503, "SlowDown", "fewer requests"),
    ],
)
def test_an_error_of_s3_is_named(tmp_path, monkeypatch, status, code, cause):
    with s3.refusing(status, code) as port:
        for name, value in s3.environ(port).items():
            monkeypatch.setenv(name, value)
        with open_store(tmp_path, remote="s3://bucket") as store:
            assert not has(store, "a")
            assert cause in reports.stats(store)["remote"]["failure"]
        with pytest.raises(StoreError, match=cause):
            prune_remote(store.settings, 0, dry_run=True, progress=max)


@only_folder
def test_a_share_that_is_not_there_is_no_empty_one(tmp_path, url):
    with open_store(tmp_path, remote=url + "/unmounted") as store:
        assert not has(store, "a")
        assert reports.stats(store)["remote"]["failure_code"] == "unreachable"


@only_folder
def test_an_upload_that_hangs_is_given_up_at_exit_and_counted(tmp_path, url, monkeypatch):
    answered = threading.Event()
    monkeypatch.setattr(Bucket, "put", lambda *_: answered.wait())
    with open_store(tmp_path, remote=url) as store:
        put(store, "a")
        wait_for(lambda: store.remote.report()["waiting"])
        store.machine = Machine(patience=0.5)
    wait_for(lambda: reports.stats(store)["remote_failures"] == 1)
    answered.set()


@only_s3
def test_credentials_and_endpoint_come_from_the_aws_files_too(
    worker, monkeypatch, tmp_path, s3_server
):
    publish(worker, "a")
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    files = {
        "AWS_CONFIG_FILE": f"[profile farm]\nendpoint_url = http://127.0.0.1:{s3_server.port}",
        "AWS_SHARED_CREDENTIALS_FILE": "[farm]\naws_access_key_id = reader\n"
        f"aws_secret_access_key = {s3.KEYS['reader']}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("AWS_PROFILE", "farm")
    assert has(worker(), "a")


def test_with_no_remote_the_client_is_not_even_imported(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "encore_cache", "stats"]
    environ = {**os.environ, "ENCORE_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environ, capture_output=True, text=True)
    assert "cache_backend.store" in done.stderr and "obstore" not in done.stderr


def test_eight_workers_through_a_kill_and_restart_of_the_server(tmp_path):
    with s3.SeaweedFS(tmp_path) as server:
        totals = run_farm(server, tmp_path, 10)
    assert totals["write_failures"] == totals["corrupted"] == 0
