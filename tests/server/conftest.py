import pytest
from support import comfy, diffusion


@pytest.fixture(autouse=True, scope="session")
def _real_host():
    if comfy.find_host() is None:
        pytest.skip(comfy.NO_HOST)


def pytest_collection_modifyitems(items):
    for item in items:
        if (
            item.get_closest_marker("persistence")
            and comfy.find_host()
            and not comfy.has_providers()
        ):
            item.add_marker(pytest.mark.skip("this ComfyUI has no cache provider API"))


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory, _real_host):
    path = diffusion.make_checkpoint(tmp_path_factory.mktemp("sd") / "model.safetensors")
    yield path
    path.unlink()
