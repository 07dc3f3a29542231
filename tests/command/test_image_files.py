import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import pyvips
from encore_cache.upscaler.files import encode
from PIL import Image, ImageCms, ImageOps
from safetensors.torch import save_file
from support.material import photo, psnr, random_model, shared


@pytest.fixture
def copy(encore):
    """Runs files through a x1 model that changes nothing, which leaves reading and writing."""
    weights = random_model(upscale=1).model.state_dict()
    save_file({name: value * 0 for name, value in weights.items()}, "same.safetensors")
    return lambda *args, **kwargs: encore("upscale", *args, "--model", "same.safetensors", **kwargs)


def pixels(path):
    image = pyvips.Image.new_from_buffer(Path(path).read_bytes(), "")
    return image.numpy().reshape(image.height, image.width, image.bands)


def test_all_of_pngsuite(copy):
    sources = sorted(shared("pngsuite").glob("*.png"))
    copy(shared("pngsuite"), "-o", "out")
    assert len(sources) == 161
    for source in sources:
        got = pixels(Path("out", source.name))
        assert got.dtype == ("u2" if source.stem.endswith("16") else "u1"), source.name
        white = np.iinfo(got.dtype).max
        alpha = got[..., -1:] if got.shape[2] in (2, 4) else np.full_like(got[..., :1], white)
        colour = got[..., :3] if got.shape[2] > 2 else got[..., :1].repeat(3, 2)
        expected = np.reshape(
            json.loads(source.with_suffix(".json").read_text()), (*got.shape[:2], 4)
        )
        deep = source.match("bas*a16.png")
        error = np.abs(np.dstack([colour, alpha]) / (1 if deep else white / 255) - expected)
        error[expected[..., 3] == 0, :3] = 0  # what cannot be seen is free
        assert error.max() < (1 if white > 255 else 0.01), source.name


def test_all_eight_exif_orientations(copy):
    copy(shared("exif"), "-o", "out", "--format", "tiff")
    for number in range(1, 9):
        upright = ImageOps.exif_transpose(Image.open(shared(f"exif/Landscape_{number}.jpg")))
        with Image.open(f"out/Landscape_{number}.tif") as image:
            assert image.getexif().get(274, 1) == 1
            assert psnr(np.array(image) / 255, np.array(upright) / 255) > 50


@pytest.mark.parametrize(
    ("suffix", "channels"), [*(("png", n) for n in (1, 2, 3, 4)), *(("tif", n) for n in (1, 3, 4))]
)
def test_sixteen_bits_are_kept(copy, suffix, channels):
    deep = np.random.default_rng(0).integers(1, 65536, (20, 30, channels), "u2")
    kind = "rgb16" if channels > 2 else "grey16"
    pyvips.Image.new_from_array(deep, interpretation=kind).write_to_file(f"deep.{suffix}")
    copy(f"deep.{suffix}", "-o", f"out.{suffix}")
    assert np.array_equal(pixels(f"out.{suffix}"), deep)


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "tif"])
def test_the_colour_profile_is_kept_and_is_part_of_the_key(copy, suffix):
    icc = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.open("photo.png").save("tagged.png", icc_profile=icc)
    for name, expected in (("photo", None), ("tagged", icc)):
        copy(f"{name}.png", "-o", f"out.{suffix}")
        with Image.open(f"out.{suffix}") as image:
            assert image.info.get("icc_profile") == expected


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_becomes_rgb(copy, suffix):
    Image.new("CMYK", (16, 16), (0, 255, 255, 0)).save(f"red.{suffix}")
    copy(f"red.{suffix}", "-o", "out.png")
    red, green, blue = pixels("out.png")[8, 8]
    assert red > 200 and green < 70 and blue < 70


def test_a_phones_jpeg_with_a_second_picture_in_it(copy):
    image = Image.open("photo.png")
    image.save("phone.jpg", "MPO", save_all=True, append_images=[image.resize((9, 6))])
    copy("phone.jpg", "-o", "out.png")
    assert pixels("out.png").shape == (60, 90, 3)


def test_jpeg_shows_clear_pixels_as_white(copy):
    Image.new("RGBA", (16, 16), (9, 9, 9, 0)).save("clear.png")
    copy("clear.png", "-o", "out.jpg")
    assert pixels("out.jpg").min() == 255


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tif"])
def test_an_animation_is_refused_by_name(copy, suffix):
    frames = [Image.fromarray(photo(20, 20) // n) for n in (1, 2)]
    frames[0].save(f"moving.{suffix}", save_all=True, append_images=frames[1:])
    error = copy(f"moving.{suffix}", "-o", "out.png", status=1).err
    assert f"moving.{suffix}" in error and ("pages" if suffix == "tif" else "animation") in error


def test_a_small_file_that_declares_a_vast_image(copy):
    data = bytearray(Path("photo.png").read_bytes())
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("vast.png").write_bytes(data)
    assert "100000 x 100000" in copy("vast.png", "-o", "out.png", status=1).err


def test_bigtiff_is_used_when_needed(copy, monkeypatch):
    monkeypatch.setattr(encode, "_CLASSIC_TIFF_BYTES", 1000)
    copy("photo.png", "-o", "out.tif")
    assert Path("out.tif").read_bytes()[:3] == b"II+"
    assert np.array_equal(pixels("out.tif"), pixels("photo.png"))
