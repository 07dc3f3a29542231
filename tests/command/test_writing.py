import errno
import io
import os
import subprocess
import sys
import threading
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from encore_cache.upscaler.cached.to_files import FileProduct
from encore_cache.upscaler.files.formats import FileOptions
from encore_cache.upscaler.files.metadata.bundle import Metadata
from encore_cache.upscaler.files.write import codec, encoder, png, staging, tiff
from encore_cache.upscaler.files.write.assembly import seal_of
from encore_cache.upscaler.files.write.destinations import NamedFile, NumberedFiles
from encore_cache.upscaler.pixels import Piece
from hypothesis import strategies as st
from PIL import Image
from support.images import pixels
from support.material import photo


def pieces(frames, tile):
    for number, frame in enumerate(frames):
        for top in range(0, frame.shape[0], tile):
            for left in range(0, frame.shape[1], tile):
                yield Piece(number, top, left, frame[top : top + tile, left : left + tile])


def write(frames, file_options, destination, tile=10**6, metadata=None):
    product = FileProduct(frames.shape, file_options, destination, metadata)
    product.make(pieces(frames, tile), len)()
    return product.paths


def noise(*shape):
    return np.random.default_rng(0).integers(0, 65536, shape, "u2")


shapes = st.tuples(st.integers(1, 3), st.integers(1, 170), st.integers(1, 40), st.integers(1, 4))


@hypothesis.given(
    shapes, st.integers(3, 50), st.sampled_from(["png", "tiff"]), st.sampled_from([8, 16])
)
def test_lossless_files_hold_every_bit_however_they_are_cut(
    tmp_path_factory, shape, tile, format, depth
):
    frames, file_options = noise(*shape), FileOptions(format, source_depth=depth)
    destination = NumberedFiles(tmp_path_factory.mktemp("out"), "a", 1, "")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codec, "_STRIP_BYTES", 700)
        patch.setattr(encoder, "_SMALL_JOB_BYTES", 2000)
        patch.setattr(encoder, "_LARGE_FRAME_BYTES", 5000)
        patch.setattr(encoder, "_SPOOL_IN_MEMORY_BYTES", 5000)
        paths = write(frames, file_options, destination, tile)
        (whole,) = write(frames[:1], file_options, NumberedFiles(destination.folder, "b", 1, ""))
    assert whole.read_bytes() == paths[0].read_bytes()
    for path, frame in zip(paths, frames, strict=True):
        assert np.array_equal(pixels(path), frame if depth == 16 else np.rint(frame / 257))


@hypothesis.given(shapes, st.integers(3, 50), st.sampled_from([1, 75, 92]))
def test_a_jpeg_of_strips_is_the_jpeg_of_the_whole(tmp_path_factory, shape, tile, quality):
    frames = noise(1, *shape[1:3], 1 if shape[3] < 3 else 3) // 257
    destination = NamedFile(tmp_path_factory.getbasetemp() / "strips.jpg")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codec, "_STRIP_BYTES", 700)
        write(frames * 257, FileOptions("jpeg", quality), destination, tile)
    whole, frame = io.BytesIO(), frames[0].astype("u1")
    image = Image.fromarray(frame if shape[3] > 2 else frame[..., 0])
    image.save(whole, "JPEG", quality=quality, subsampling=0 if quality > 90 else 2)
    assert Image.open(destination.path).tobytes() == Image.open(whole).tobytes()


@pytest.mark.parametrize("kind", ["photo", "pattern", "cut-out"])
def test_a_png_is_about_as_small_as_save_images(tmp_path, kind):
    image = np.tile(photo(40, 400), (1, 15, 1)) if kind == "pattern" else photo(600, 400).copy()
    if kind == "cut-out":  # on white, with the subject where the encoder takes its sample
        image[:130] = image[160:] = 255
    (path,) = write(image[None] * np.uint16(257), FileOptions("png"), NamedFile(tmp_path / "a.png"))
    Image.fromarray(image).save(tmp_path / "stock.png", compress_level=4)
    assert path.stat().st_size < 1.25 * (tmp_path / "stock.png").stat().st_size


def test_the_widest_jpeg(tmp_path):
    frames = np.full((1, 40, 65500, 1), 100 * 257, "u2")
    assert (pixels(*write(frames, FileOptions("jpeg"), NamedFile(tmp_path / "a.jpg"))) == 100).all()


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("size", [(1, 1), (37, 300), (3, 16383)])
def test_text_leaves_a_webps_picture_as_it_is(tmp_path, size, channels):
    frames, files = noise(1, *size, channels), []
    for text in ({}, {"prompt": "{}", "workflow": "x" * 70_001}):
        (path,) = write(
            frames, FileOptions("webp"), NamedFile(tmp_path / "a"), 99, Metadata(text=text)
        )
        files.append(data := path.read_bytes())
        assert int.from_bytes(data[4:8], "little") == len(data) - 8
    plain, with_text = (Image.open(io.BytesIO(data)) for data in files)
    assert (plain.size, plain.mode) == (size[::-1], "RGB" if channels % 2 else "RGBA")
    assert (with_text.mode, with_text.tobytes()) == (plain.mode, plain.tobytes())
    assert sorted(with_text.getexif().values()) == ["prompt:{}", "workflow:" + "x" * 70_001]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("format", ["png", "tiff"])
def test_sixteen_bits_pass_through_the_command(copy, format, channels):
    frames = noise(1, 20, 30, channels) | 1
    write(frames, FileOptions(format, source_depth=16), NamedFile(Path("deep")))
    copy("deep", "-o", f"out.{format}")
    assert np.array_equal(pixels(f"out.{format}"), frames[0])


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_jpeg_shows_clear_pixels_as_white(copy, mode):
    Image.new(mode, (16, 16)).save("clear.png")
    copy("clear.png", "-o", "out.jpg")
    assert pixels("out.jpg").min() == 255


def test_bigtiff_is_used_when_needed(copy, monkeypatch):
    monkeypatch.setattr(tiff, "_CLASSIC_BYTES", 1000)
    copy("photo.png", "-o", "out.tif")
    assert Path("out.tif").read_bytes()[:3] == b"II+"
    assert np.array_equal(pixels("out.tif"), pixels("photo.png"))


@pytest.mark.parametrize("shape", [(1, 1000, 400, 3), (2, 8, 8, 3)])
def test_strips_and_frames_are_encoded_at_the_same_time(tmp_path, monkeypatch, shape):
    both, encode, calls = threading.Barrier(2, timeout=60), png.Png.encode, iter(range(99))

    def meet(*arguments):
        if next(calls) < 2:
            both.wait()
        return encode(*arguments)

    monkeypatch.setattr(encoder, "_WORKERS", 2)
    monkeypatch.setattr(png.Png, "encode", meet)
    paths = write(noise(*shape), FileOptions("png"), NumberedFiles(tmp_path, "a", 1, ".png"))
    assert len(paths) == shape[0]


def test_an_encoders_failure_stops_the_job_and_leaves_nothing(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(png.Png, "encode", fail)
    with pytest.raises(OSError, match="No space"):
        write(noise(1, 1000, 400, 3), FileOptions("png"), NamedFile(tmp_path / "a.png"), 100)
    assert not os.listdir(tmp_path)
    assert not [thread for thread in threading.enumerate() if "encore-encode" in thread.name]


@pytest.mark.parametrize("format", ["png", "jpeg", "webp", "tiff"])
def test_any_edit_breaks_the_seal(tmp_path, format):
    (path,) = write(
        photo(40, 30)[None] * np.uint16(257), FileOptions(format), NamedFile(tmp_path / "a")
    )
    data = path.read_bytes()
    assert seal_of(path)
    for edited in (data[:50] + bytes([data[50] ^ 1]) + data[51:], data + b"\0", data[:9], b""):
        path.write_bytes(edited)
        assert seal_of(path) is None


@pytest.mark.parametrize("has_links", [True, False])
def test_numbered_files_pass_over_names_that_appear_meanwhile(tmp_path, monkeypatch, has_links):
    def no_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if not has_links:
        monkeypatch.setattr(os, "link", no_link)
    frames = noise(2, 4, 4, 3)
    product = FileProduct(frames.shape, FileOptions("png"), NumberedFiles(tmp_path, "a", 1, ".png"))
    finish = product.make(pieces(frames, 4), len)
    for number in (1, 3):
        (tmp_path / f"a_0000{number}_.png").write_text("another worker's")
    finish()
    product.make(pieces(frames, 4), len)()  # as after a hit that an audit has found wrong
    assert [path.name for path in product.paths] == ["a_00002_.png", "a_00004_.png"]
    assert len(os.listdir(tmp_path)) == 4
    assert {(tmp_path / f"a_0000{n}_.png").read_text() for n in (1, 3)} == {"another worker's"}


HOLD_A_PART_FILE = """
import pathlib, sys
from encore_cache.upscaler.files.write.staging import staged
with staged(pathlib.Path("out")):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_killed_jobs_part_file_is_removed_and_a_live_ones_is_not(copy, monkeypatch):
    monkeypatch.setattr(staging, "_RENAME_SECONDS", 0)
    Path("out").mkdir()
    remote, stale = (Path("out", f".encore-{digit * 12}-00000000.part") for digit in "01")
    for path in (remote, stale, Path("out", "download.part")):
        path.touch()
    os.utime(stale, (0, 0))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD_A_PART_FILE], **pipes) as writer:
        writer.stdout.readline()
        copy("photo.png", "-o", "out")
        assert len(os.listdir("out")) == 4 and not stale.exists()
        writer.kill()
    copy("photo.png", "-o", "out")
    assert sorted(os.listdir("out")) == [remote.name, "download.part", "photo.png"]
