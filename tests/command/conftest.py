from types import SimpleNamespace

import pytest
from encore_cache.cli.main import main
from PIL import Image
from support.material import photo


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
