import pytest
from support import comfy


@pytest.fixture(autouse=True, scope="session")
def _real_host():
    if comfy.find_host() is None:
        pytest.skip(comfy.NO_HOST)
