from pathlib import Path
from types import SimpleNamespace

import pytest
from encore_cache.cli.main import main
from PIL import Image
from safetensors.torch import save_file
from support.material import photo, random_model


@pytest.fixture
def encore(capsys, tmp_path, monkeypatch):
    """Runs the command in a folder that holds photo.png."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ENCORE_MIN_FREE", "0")
    Image.fromarray(photo(90, 60)).save("photo.png")

    def run(*arguments, status=0):
        got = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert got == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def copy(encore):
    """Runs files through a x1 model that changes nothing, which leaves reading and writing."""
    weights = random_model(upscale=1).model.state_dict()
    save_file({name: value * 0 for name, value in weights.items()}, "same.safetensors")
    return lambda *args, **kwargs: encore("upscale", *args, "--model", "same.safetensors", **kwargs)


@pytest.fixture
def samples():
    """Small synthetic files of the kinds that people report. Most hold the picture in chart.png."""
    return Path(__file__).with_name("samples")
