import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from encore_cache.upscaler.files import formats
from encore_cache.upscaler.model import runner
from PIL import Image
from safetensors.torch import save_file
from support.comfy import wait_for
from support.material import ROOT, photo, random_model
from support.stores import blob_files, flip_a_bit


def stats(encore):
    return json.loads(encore("stats", "--json").out)


def test_miss_then_hit_with_the_same_bytes(encore):
    first = encore("upscale", "photo.png", "-o", "a.png").out
    second = encore("upscale", "photo.png", "-o", "new/b.png").out
    assert "MISS → WRITE" in first and "starter" in first and "HIT → READ" in second
    assert Path("a.png").read_bytes() == Path("new/b.png").read_bytes()
    assert Image.open("a.png").size == (180, 120)
    assert [stats(encore)[n] for n in ("lookups", "validated_hits", "entries")] == [2, 1, 1]


def test_a_hit_imports_no_torch_and_runs_from_the_packs_folder_on_any_console(encore, tmp_path):
    encore("upscale", "photo.png", "-o", "a.png", "--cache-dir", "store")
    command = [sys.executable, "-X", "importtime", ROOT, "upscale", "photo.png", "-o", "b.png"]
    environ = {**os.environ, "PYTHONIOENCODING": "cp437", "ENCORE_CACHE_DIR": "store"}
    done = subprocess.run(command, capture_output=True, text=True, env=environ, check=True)
    assert "HIT -> READ" in done.stdout and " numpy" in done.stderr and " torch" not in done.stderr


def test_content_decides_and_names_do_not(encore):
    def run(image, model):
        return encore("upscale", image, "-o", "out.png", "--model", model).out

    save_file(random_model().model.state_dict(), "m.safetensors")
    run("photo.png", "m.safetensors")
    Image.open("photo.png").save("same.bmp")
    assert "HIT" in run("same.bmp", shutil.copy("m.safetensors", "n.safetensors"))
    save_file(random_model(seed=1).model.state_dict(), "m.safetensors")
    assert "m.safetensors changed" in run("photo.png", "m.safetensors")
    Image.fromarray(photo(90, 60)[::-1]).save("photo.png")
    assert "photo.png changed" in run("photo.png", "m.safetensors")


@pytest.mark.parametrize("name", formats.FORMATS)
def test_every_format_reuses_the_tiles_and_shows_the_same_picture(encore, name):
    encore("upscale", "photo.png", "-o", "first.png", "--scale", "1.5")
    out = encore("upscale", "photo.png", "-o", "out", "--format", name, "--scale", "1.5").out
    assert ("HIT" if name == "png" else "1 of 1 tiles reused") in out
    (path,) = Path("out").iterdir()
    with Image.open(path) as image:
        assert (path.stem, image.format) == ("photo", name.removesuffix("16").upper())
        difference = np.abs(np.array(image, "i2") - np.array(Image.open("first.png")))
    assert difference.mean() < 3 if formats.FORMATS[name].lossy else difference.max() <= 1


def test_quality_counts_only_where_it_changes_the_file(encore):
    for quality, sign in ((90, "MISS"), (20, "HIT")):
        assert sign in encore("upscale", "photo.png", "-o", "a.png", "--quality", quality).out
        assert (
            "MISS"
            in encore("upscale", "photo.png", "-o", f"{quality}.jpg", "--quality", quality).out
        )
    assert os.path.getsize("20.jpg") < os.path.getsize("90.jpg") / 2


def test_a_damaged_stored_file_is_rebuilt(encore, tmp_path):
    encore("upscale", "photo.png", "-o", "a.png")
    (stored,) = (f for f in blob_files(tmp_path / "home") if f.read_bytes().startswith(b"\x89PNG"))
    flip_a_bit(stored)
    assert "1 of 1 tiles reused" in encore("upscale", "photo.png", "-o", "b.png").out
    assert Path("a.png").read_bytes() == Path("b.png").read_bytes()
    assert stats(encore)["corrupted"] == 1


def test_a_folder_as_people_have_it(encore):
    folder = Path("my [2024] photos")
    folder.mkdir()
    image = Image.open("photo.png")
    for name, kind in {
        "A B.JPG": "JPEG",
        "wrong.jpg": "PNG",
        "写真[1]%s": "WEBP",
        "twin.bmp": "BMP",
    }.items():
        image.save(folder / name, kind)
    image.save(folder / "twin.png")
    image.save(folder / "camera.NEF", "TIFF")
    (folder / "notes.txt").write_text("hello")
    (folder / "Thumbs.db").write_bytes(bytes(100))
    (folder / "broken.png").write_bytes(Path("photo.png").read_bytes()[:500])
    errors = encore("upscale", folder, "-o", "out", status=1).err.splitlines()
    assert sorted(os.listdir("out")) == ["A B.png", "twin.png", "wrong.png", "写真[1]%s.png"]
    assert len(errors) == 2 and "broken.png: It is truncated" in errors[0]
    assert "twin.png" in errors[1] and "already that of" in errors[1]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has names that are not text")
def test_a_name_that_is_not_valid_text(encore):
    name = shutil.copy("photo.png", os.fsdecode(b"caf\xe9.png"))
    assert "MISS → WRITE:" in encore("upscale", name, "-o", "out").out
    assert os.listdir("out") == [name]


@pytest.mark.parametrize("output", ["photo.png", ".", "link.png"])
def test_an_input_is_never_overwritten(encore, output):
    os.link("photo.png", "link.png")
    before = Path("photo.png").read_bytes()
    assert "would overwrite" in encore("upscale", "photo.png", "-o", output, status=1).err
    assert Path("photo.png").read_bytes() == before


def test_an_interrupted_output_leaves_the_old_file_whole(encore, monkeypatch, tmp_path):
    def interrupt(self, *arguments):
        if next(tiles_left, None) is None:
            raise KeyboardInterrupt
        return run(self, *arguments)

    tiles_left, run = iter(range(8)), runner.Runner.run
    monkeypatch.setattr(runner.Runner, "run", interrupt)
    Path("out.png").write_text("old")
    encore("upscale", "photo.png", "-o", "out.png", "--tile", 16, status=130)
    assert Path("out.png").read_text() == "old"
    assert sorted(os.listdir()) == ["home", "out.png", "photo.png"]


HANG_AT_THE_TENTH_TILE = """
import itertools, sys, time
from encore_cache.cli.main import main
from encore_cache.upscaler.model.runner import Runner
run, calls = Runner.run, itertools.count(1)
Runner.run = lambda *arguments: run(*arguments) if next(calls) < 10 else time.sleep(600)
main(sys.argv[1:])
"""


def test_a_killed_upscale_resumes_from_its_finished_tiles(encore):
    arguments = ["upscale", "photo.png", "-o", "out/a.png", "--tile", "16", "--cache-dir", "store"]
    process = subprocess.Popen([sys.executable, "-c", HANG_AT_THE_TENTH_TILE, *arguments])
    try:
        wait_for(lambda: len(blob_files(Path("store"))) == 9, 120)
    finally:
        process.kill()
        process.wait()
    assert not Path("out/a.png").exists()
    # The kill may cut off the ninth tile's write.
    assert re.search(r"\b[89] of 24 tiles reused", encore(*arguments).out)
    encore(*arguments, "--cache", "off", "-o", "b.png")
    assert Path("out/a.png").read_bytes() == Path("b.png").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["text.png"], 1, "not an image"),
        (["empty.png"], 1, "not an image"),
        (["cut.png"], 1, "truncated"),
        (["cut.jpg"], 1, "truncated"),
        (["absent.png"], 1, "No such file"),
        (["nothing"], 2, "no image in nothing"),
        (["photo.png", "--tile", "16", "--overlap", "32"], 2, "smaller than its overlap"),
        (["photo.png", "--model", "absent.pth"], 2, "absent.pth does not exist"),
        (["photo.png", "--model", "text.png"], 2, "not a model"),
        (["photo.png", "--device", "toaster"], 2, "no device called toaster"),
        (["photo.png", "--format", "jpeg"], 2, "does not fit"),
        (["photo.png", "cut.png"], 2, "must be a folder"),
        (["photo.png", "-o", "out.gif"], 2, "writes no .gif"),
        (["wide.png", "-o", "out.webp"], 1, "at most 16383"),
        (["photo.png", "--max-size", "plenty"], 2, "max_size cannot be"),
    ],
)
def test_bad_input_gets_one_sentence_and_stores_nothing(encore, arguments, status, cause):
    Path("text.png").write_text("hello")
    Path("empty.png").touch()
    Path("nothing").mkdir()
    Image.new("RGB", (9000, 1)).save("wide.png")
    Image.open("photo.png").save("photo.jpg")
    for suffix in ("png", "jpg"):
        whole = Path(f"photo.{suffix}").read_bytes()
        Path(f"cut.{suffix}").write_bytes(whole[: len(whole) * 2 // 3])
    (line,) = encore("upscale", "-o", "out.png", *arguments, status=status).err.splitlines()
    assert cause in line
    assert stats(encore)["bytes"] == 0 and not list(Path().glob("out*"))


def test_a_disk_without_room_is_refused_before_any_work(encore, monkeypatch):
    monkeypatch.setattr(formats, "free_space", lambda folder: 1000)
    assert "has 1 KB free" in encore("upscale", "photo.png", "-o", "a.png", status=1).err
    assert stats(encore)["tiles_computed"] == 0
