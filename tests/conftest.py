import os
import sys
from pathlib import Path

import hypothesis
import pytest
import torch

# Triton reads this as it is imported, which any test module may cause. Without a card, the kernel
# then runs in its interpreter.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# With the root on the path, the pack's `nodes` and `cli` would be importable under those names.
sys.path[:] = [p for p in sys.path if Path(p).resolve() != Path(__file__).resolve().parents[1]]

from support.stores import open_store  # noqa: E402

# The same examples in every run, and no verdict that depends on the machine's speed.
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _no_user_settings(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("ENCORE_", "AWS_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "home")


@pytest.fixture(autouse=True)
def _a_busy_machine_is_no_slow_disk(monkeypatch):
    monkeypatch.setattr("encore_cache.cache_backend.machine.PATIENCE_SECONDS", 60)


@pytest.fixture
def stores(tmp_path):
    """Opens stores on one folder, and closes them all at the end."""
    opened = []

    def make(**options):
        opened.append(open_store(tmp_path / "store", **options))
        return opened[-1]

    yield make
    for store in opened:
        store.close()


@pytest.fixture
def store(stores):
    return stores()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    from support.s3 import SeaweedFS

    with SeaweedFS(tmp_path_factory.mktemp("s3")) as server:
        yield server
