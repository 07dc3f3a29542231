import io
import os
import shutil
import sys
import threading
from pathlib import Path

import pytest
from encore_cache.cli import stages
from encore_cache.upscaler.files.write import destinations
from encore_cache.upscaler.model.runner import Runner
from PIL import Image
from support.material import photo


def tree(root="."):
    paths = (path for path in Path(root).rglob("*") if path.is_file())
    return sorted(path.relative_to(root).as_posix() for path in paths)


@pytest.fixture
def library(encore):
    names = ["a.jpg", "2023/a.jpg", "2023/may/b.png", ".thumbnails/c.png"]
    for number, name in enumerate(names):
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo(20 + number, 20)).save(Path("photos", name))
    Path("photos/notes.txt").write_text("hello")


@pytest.mark.parametrize("cache", ["use", "off"])
def test_a_file_that_encore_did_not_write_stays(encore, cache):
    def run(*more, status=0):
        return encore(
            "upscale", "IMG.jpg", "next.jpg", "-o", ".", "--cache", cache, *more, status=status
        )

    for name in ("IMG.jpg", "next.jpg", "IMG.png"):
        Image.open("photo.png").save(name)
    mine = Path("IMG.png").read_bytes()
    done = run(status=1)
    assert "IMG.png exists" in done.err and "--overwrite" in done.err
    assert done.out.endswith("1 done, 0 reused, 1 skipped, 0 failed\n")
    assert Path("IMG.png").read_bytes() == mine and Path("next.png").exists()
    run("--overwrite")
    assert "replaced" not in run().out
    assert "replaced an earlier output" in run("--scale", 3).out  # its own files need no flag
    assert Image.open("IMG.png").size == (270, 180)
    Image.open("IMG.png").rotate(5).save("IMG.png")
    assert "edited" in run(status=1).err


def test_its_own_output_stays_if_read_only_and_keeps_its_date_if_unchanged(encore):
    encore("upscale", "photo.png", "-o", "out")
    os.utime("out/photo.png", (1000, 1000))
    os.chmod("out/photo.png", 0o444)
    encore("upscale", "photo.png", "-o", "out")
    assert "read-only" in encore("upscale", "photo.png", "-o", "out", "--scale", 3, status=1).err
    assert os.path.getmtime("out/photo.png") == 1000 and os.listdir("out") == ["photo.png"]
    encore("upscale", "photo.png", "-o", "out", "--scale", 3, "--overwrite")
    assert Image.open("out/photo.png").size == (270, 180)


def test_a_file_that_appears_while_the_model_runs_stays(encore, monkeypatch):
    def intrude(*arguments):
        Path("out/photo.png").write_text("mine")
        return run(*arguments)

    run = Runner.run
    monkeypatch.setattr(Runner, "run", intrude)
    assert "--overwrite" in encore("upscale", "photo.png", "-o", "out", status=1).err
    assert Path("out/photo.png").read_text() == "mine"


def test_a_file_that_is_named_as_the_output_is_replaced(encore):
    Path("out.png").write_text("old")
    encore("upscale", "photo.png", "-o", "out.png")
    assert Image.open("out.png").size == (180, 120)


def test_recursive_mirrors_the_tree_and_enters_neither_its_output_nor_the_store(encore, library):
    if sys.platform != "win32":
        os.symlink("..", "photos/2023/loop")
    arguments = ("upscale", "photos", "-r", "-o", "photos/large", "--cache-dir", "photos/store")
    for summary in ("3 done, 0 reused", "0 done, 3 reused"):
        out = encore(*arguments).out
        assert out.endswith(f"{summary}, 1 skipped, 0 failed\n") and ".thumbnails" in out
        assert tree("photos/large") == ["2023/a.png", "2023/may/b.png", "a.png"]


def test_skipped_subfolders_are_mentioned(encore, library):
    out = encore("upscale", "photos", "-o", "out").out
    assert "2023" in out and "--recursive" in out and tree("out") == ["a.png"]
    os.remove("photos/a.jpg")
    assert "--recursive" in encore("upscale", "photos", "-o", "out", status=2).err


def test_a_suffix_puts_outputs_beside_inputs_and_they_are_not_upscaled_again(encore, library):
    before = tree("photos")
    for _ in range(2):
        encore("upscale", "photos", "--recursive", "--suffix", "-x2")
        made = set(tree("photos")) - set(before)
        assert made == {"a-x2.png", "2023/a-x2.png", "2023/may/b-x2.png"}
    os.remove("photos/a.jpg")
    encore("upscale", "photos", "--recursive", "--suffix", "-x2")
    assert not Path("photos/a-x2-x2.png").exists()


def test_outputs_of_another_suffix_or_format_are_not_upscaled_again(encore, library):
    encore("upscale", "photos", "--suffix", "_a")
    encore("upscale", "photos", "--suffix", "_b")
    encore("upscale", "photos", "-o", "photos", "--suffix", "_b", "--format", "jpeg")
    made = sorted(path.name for path in Path("photos").glob("a_*"))
    assert made == ["a_a.png", "a_b.jpg", "a_b.png"]


def test_outputs_beside_their_photos_are_left_out_of_another_folder_and_named(encore, library):
    encore("upscale", "photos", "--suffix", "_a")
    assert "photos/a_a.png" in encore("upscale", "photos", "-o", "out").out.replace(os.sep, "/")
    assert tree("out") == ["a.png"]


@pytest.fixture
def outputs(encore):
    """A folder of the command's own files, each of another photo."""
    Path("small").mkdir()
    for at, name in enumerate(["1", "10", "1_2"]):
        Image.new("RGB", (8, 8), (at * 99, 0, 0)).save(f"small/{name}.png")
    encore("upscale", "small", "-o", "big")


def test_a_second_pass_does_every_output_of_the_first_and_can_be_repeated(encore, outputs):
    for _ in range(2):
        encore("upscale", "big", "--suffix", "_x")
        assert len(tree("big")) == 6


@pytest.mark.parametrize("inputs", [["big"], ["big/1.png", "big/1_2.png"]])
def test_an_input_that_is_another_photos_output_is_not_replaced(encore, outputs, inputs):
    before = Path("big/1_2.png").read_bytes()
    assert "one of the inputs" in encore("upscale", *inputs, "--suffix", "_2", status=1).err
    assert Path("big/1_2.png").read_bytes() == before


@pytest.mark.skipif(os.name == "nt", reason="Windows needs a right to make links")
def test_links_to_an_output_and_to_nothing_are_reported(encore, outputs):
    Path("small/link.png").symlink_to("../big/1.png")
    Path("small/lost.png").symlink_to("nowhere.png")
    said = encore("upscale", "small", "-o", "big", status=1).err
    assert "would overwrite the input" in said and "lost.png" in said


def test_a_line_says_what_overwrite_replaced(encore):
    Path("out").mkdir(), shutil.copy("photo.png", "out")
    assert "replaced the file" in encore("upscale", "photo.png", "-o", "out", "--overwrite").out


def test_overwrite_spares_a_photo_that_is_named_like_an_output(encore):
    mine = Path(shutil.copy("photo.png", "photo_2.png")).read_bytes()
    assert "the input" in encore("upscale", ".", "--suffix", "_2", "--overwrite", status=1).err
    assert Path("photo_2.png").read_bytes() == mine


@pytest.mark.parametrize("inputs", ["photos", "photos/a.*"])
def test_the_same_command_twice_with_outputs_among_the_inputs(encore, library, inputs):
    for sign in ("MISS", "HIT"):
        assert sign in encore("upscale", inputs, "-o", "photos").out


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        (["--width", 300], (300, 200)),
        (["--height", 90], (135, 90)),
        (["--width", 300, "--height", 100], (150, 100)),
    ],
)
def test_width_and_height(encore, arguments, size):
    encore("upscale", "photo.png", "-o", "out.png")
    encore("upscale", "photo.png", "-o", "out.png", *arguments)
    assert Image.open("out.png").size == size


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "-o or --suffix"),
        (["--suffix", "/../x"], "cannot be part"),
        (["--suffix", "_x", "-o", "a.png"], "must be a folder"),
        (["-o", "a.png", "--width", 100, "--scale", 2], "both set the size"),
    ],
)
def test_a_wrong_request(encore, arguments, cause):
    assert cause in encore("upscale", "photo.png", *arguments, status=2).err


def test_the_neighbours_are_read_and_written_while_the_model_runs(encore, library, monkeypatch):
    all_three = threading.Barrier(3, timeout=60)

    def meeting(owner, name, is_the_moment):
        original, once = getattr(owner, name), iter([True])

        def wrapper(*arguments, **options):
            if is_the_moment(*arguments) and next(once, False):
                all_three.wait()
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, wrapper)

    os.remove("photos/notes.txt")
    runs = iter(range(99))
    meeting(destinations.NamedFile, "publish", lambda *_: True)
    meeting(Runner, "run", lambda *_: next(runs) == 1)
    meeting(stages.Stages, "read", lambda _, item: item.path.name == "b.png")
    assert "3 done" in encore("upscale", "photos", "-r", "-o", "out").out


def test_an_image_too_large_to_read_ahead_is_done_in_its_turn(encore, library, monkeypatch):
    monkeypatch.setattr(stages, "_MOST_PIXELS_AHEAD", 1)
    assert "3 done" in encore("upscale", "photos", "-r", "-o", "out").out


def test_a_terminal_gets_one_bar_for_the_batch(encore, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    encore("upscale", "photo.png", shutil.copy("photo.png", "b.png"), "-o", "out")
    assert "of 2, " in terminal.getvalue() and " left" in terminal.getvalue()
    assert "\n" not in terminal.getvalue()
