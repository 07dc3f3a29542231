import io
import json
import shutil
import struct
import sys
import zlib
from pathlib import Path

import av
import hypothesis
import numpy as np
import pillow_heif
import pytest
import tifffile
from encore_cache.cli import shortcut
from encore_cache.upscaler import options
from encore_cache.upscaler.files.read import tiff_samples
from encore_cache.upscaler.files.read.opening import open_image
from encore_cache.upscaler.options import UpscaleError
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support.images import pixels, png_chunks, png_of
from support.material import photo, psnr, shared


def read(path):
    with open_image(Path(path)) as picture:
        frame = picture.frames()[0]
        assert frame.shape[1::-1] == picture.upright_size
        return frame


def noise(*shape, dtype="u2"):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


@pytest.mark.parametrize("name", ["large.png", "large.jpg"])
def test_a_large_image_goes_through_the_disk_unchanged(tmp_path, monkeypatch, name):
    monkeypatch.setattr("encore_cache.upscaler.files.read.picture._MOST_SCRATCH_IN_MEMORY", 1000)
    monkeypatch.setattr("encore_cache.upscaler.files.read.pillow._BLOCK_PIXELS", 1000)
    Image.fromarray(photo(90, 70)).save(tmp_path / name)
    with Image.open(tmp_path / name) as image:
        assert np.array_equal(read(tmp_path / name), image)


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


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        *((f"tiff-{n}.tif", 0) for n in ("lzma", "zstd", "saved-selection", "thumbnail")),
        ("tiff-tiled-planar.tif", 0),
        ("tiff-lab.tif", 1),
        ("png-xmp-orientation.png", 0),
        ("chart-jxl.jxl", 0),
        ("phone.heic", 3),
        ("camera.hif", 3),
    ],
)
def test_the_chart_in_each_guise(copy, samples, name, tolerance):
    if "zstd" in name and sys.platform == "win32":
        pytest.skip("Pillow's Windows wheels have no Zstandard")
    Path("folder").mkdir()
    shutil.copy(samples / name, "folder")
    copy("folder", "-o", "out")
    got, chart = pixels(Path("out", name).with_suffix(".png")), pixels(samples / "chart.png")
    assert got.shape == chart.shape
    assert np.abs(got - chart.astype(int)).mean() <= tolerance


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.parametrize("size", [(64, 48), (70, 33), (8200, 9)])
def test_a_jpeg_xl_is_measured_before_it_is_decoded(tmp_path, monkeypatch, size, container):
    import pillow_jxl

    Image.new("RGB", size).save(tmp_path / "a.jxl", use_container=container, effort=1)
    monkeypatch.setattr(options, "MOST_PIXELS_IN", 100)
    monkeypatch.delattr(pillow_jxl, "Decoder")
    with pytest.raises(UpscaleError, match="{} x {}".format(*size)):
        read(tmp_path / "a.jxl")


def test_a_jpeg_xl_of_sixteen_bit_grey_with_alpha_and_an_animated_one(samples):
    assert read(samples / "grey-alpha-16.jxl").tolist() == [[[1000, 65535], [40000, 257]]]
    with pytest.raises(UpscaleError, match="animation"):
        read(samples / "animation.jxl")


def test_premultiplied_alpha_is_undone_and_never_wraps(samples, tmp_path):
    got = read(samples / "tiff-premultiplied.tif")
    assert np.abs(got[8, 50] - np.array([200, 60, 40, 128])).max() <= 1
    glow = np.array([[[65535, 300, 0, 600], [9, 9, 9, 0]]], "u2")
    tifffile.imwrite(tmp_path / "glow.tif", glow, photometric="rgb", extrasamples=["assocalpha"])
    assert read(tmp_path / "glow.tif")[0, 0].tolist() == [65535, 32768, 0, 600]


def test_ten_bits_reach_white(copy, samples):
    copy(samples / "avif-pq.avif", "-o", "out.png")
    got = pixels("out.png")
    assert got.max() == 65535 and np.abs(got[8, 50] / 257 - [200, 60, 40]).max() < 0.5
    assert (got % 257).any()  # more than 8 bits, widened
    ramp = np.linspace(0, 65535, 64 * 64).astype("u2").reshape(64, 64, 1).repeat(3, 2)
    pillow_heif.from_bytes("RGB;16", (64, 64), ramp.tobytes()).save("deep.heic", quality=-1)
    got = read("deep.heic")
    assert got.max() == 65535 and np.abs(got - ramp.astype(int)).max() < 200


@pytest.mark.parametrize("name", ["phone.heic", "chart-jxl.jxl"])
def test_a_missing_extra_is_named(copy, samples, monkeypatch, name):
    for module in ("pillow_heif", "pillow_jxl"):
        monkeypatch.setitem(sys.modules, module, None)
    assert "encore-cache[formats]" in copy(samples / name, "-o", "out.png", status=1).err


@hypothesis.settings(max_examples=150)
@hypothesis.given(
    size=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    colours=st.sampled_from([1, 3]),
    extras=st.lists(st.sampled_from(["unspecified", "unassalpha"]), max_size=2),
    dtype=st.sampled_from(["u1", "u2"]),
    planar=st.booleans(),
    file=st.fixed_dictionaries({"byteorder": st.sampled_from("<>"), "bigtiff": st.booleans()}),
    parts=st.sampled_from([{}, {"rowsperstrip": 3}, {"tile": (16, 32)}]),
    packing=st.sampled_from(
        [{}, {"compression": "lzma"}, {"compression": "zlib", "predictor": True}]
    ),
)
def test_every_layout_of_a_tiff(
    tmp_path_factory, size, colours, extras, dtype, planar, file, parts, packing
):
    path = tmp_path_factory.getbasetemp() / "layout.tif"
    image = noise(*size, colours + len(extras), dtype=dtype)
    stored = image[..., 0]
    if image.shape[2] > 1:
        stored = np.moveaxis(image, 2, 0) if planar else image
        file |= {"planarconfig": "separate" if planar else "contig", "extrasamples": extras}
    photometric = "rgb" if colours == 3 else "minisblack"
    tifffile.imwrite(path, stored, photometric=photometric, **file, **parts, **packing)
    alpha = [colours + extras.index("unassalpha")] if "unassalpha" in extras else []
    assert np.array_equal(read(path), image[..., [*range(colours), *alpha]])


@pytest.mark.parametrize("compression", ["lzw", "packbits"])
def test_sixteen_bit_colour_in_the_compressions_that_libtiff_undoes(
    tmp_path, monkeypatch, compression
):
    monkeypatch.setattr(tiff_samples, "_BATCH_BYTES", 20_000)
    image = noise(131, 100, 3)
    encoder = av.CodecContext.create("tiff", "w")
    encoder.width, encoder.height, encoder.pix_fmt = 100, 131, "rgb48le"
    encoder.options = {"compression_algo": compression}
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(image, "rgb48le"))
    (tmp_path / "deep.tif").write_bytes(bytes(packet))
    assert np.array_equal(read(tmp_path / "deep.tif"), image)


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize(
    ("mode", "compression"),
    [("P", "raw"), ("1", "group4"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("RGB", "tiff_lzw")],
)
def test_other_tiffs_are_turned_upright_once(tmp_path, mode, compression, orientation):
    image = Image.fromarray(photo(90, 60)).convert(mode)
    image.save(tmp_path / "a.tif", compression=compression, tiffinfo={274: orientation})
    expected = np.rot90(np.array(image.convert("RGB")), {1: 0, 3: 2, 6: -1}[orientation])
    assert psnr(read(tmp_path / "a.tif") / 255, expected / 255) > 28


def saved(format, **options):
    file = io.BytesIO()
    Image.fromarray(photo(256, 256)).save(file, format, **options)
    return file.getvalue()


def with_hole(data):
    return data[:5000] + bytes(4096) + data[5000 + 4096 :]


def png_without_its_last_rows():
    header, *_, end = png_chunks(saved("PNG"))
    return png_of([header, (b"IDAT", zlib.compress(bytes(100 * (1 + 256 * 3)))), end])


DAMAGED = {
    "a hole in a JPEG": lambda: with_hole(saved("JPEG", quality=95)),
    "a hole in a progressive JPEG": lambda: with_hole(saved("JPEG", quality=95, progressive=True)),
    "a JPEG that was cut and closed": lambda: saved("JPEG")[:5000] + b"\xff\xd9",
    "a hole in a PNG": lambda: with_hole(saved("PNG", compress_level=0)),
    "a PNG without its last rows": png_without_its_last_rows,
    "a hole in a deflated TIFF": lambda: with_hole(saved("TIFF", compression="tiff_deflate")),
    "a hole in an LZW TIFF": lambda: with_hole(saved("TIFF", compression="tiff_lzw")),
    "a hole in a TIFF of JPEGs": lambda: with_hole(saved("TIFF", compression="jpeg", quality=95)),
    **{
        f"half a {format}": lambda format=format: (data := saved(format))[: len(data) // 2]
        for format in ("TIFF", "WEBP", "GIF", "BMP", "AVIF")
    },
}


@pytest.mark.parametrize("kind", DAMAGED)
def test_damage_never_becomes_pixels(tmp_path, kind):
    (tmp_path / "image").write_bytes(DAMAGED[kind]())
    with pytest.raises(UpscaleError, match="truncated or damaged"):
        read(tmp_path / "image")


@pytest.mark.parametrize("progressive", [False, True])
def test_harmless_oddities_of_a_jpeg_are_no_damage(tmp_path, progressive):
    data = saved("JPEG", progressive=progressive, restart_marker_rows=1, exif=b"Exif\0\0rubbish")
    (tmp_path / "a.jpg").write_bytes(data[:-2] + bytes(9) + data[-2:] + b"a motion photo's video")
    assert np.array_equal(read(tmp_path / "a.jpg"), np.array(Image.open(io.BytesIO(data))))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("tiff-bad-strip.tif", "damaged"),
        ("tiff-float.tif", "floating-point"),
        ("tiff-float-grey.tif", "floating-point"),
        ("jpeg2000.tif", "compression number 34712"),
        ("deep-lab.tif", "Lab with 3 channels of 16 bits"),
        ("twelve.jpg", "12 bits"),
    ],
)
def test_only_a_damaged_file_is_called_damaged(copy, encore, samples, name, cause):
    tifffile.imwrite("deep-lab.tif", noise(8, 8, 3), photometric="cielab")
    tifffile.imwrite("jpeg2000.tif", noise(8, 8))
    with tifffile.TiffFile("jpeg2000.tif", mode="r+") as file:
        file.pages[0].tags["Compression"].overwrite(34712)
    Path("twelve.jpg").write_bytes(saved("JPEG").replace(b"\xc0\0\x11\x08", b"\xc1\0\x11\x0c"))
    error = copy(name if Path(name).exists() else samples / name, "-o", "out.png", status=1).err
    assert cause in error and ("damaged" in error) == (cause == "damaged")
    assert not Path("out.png").exists()
    assert json.loads(encore("stats", "--json").out)["entries"] == 0


@pytest.mark.parametrize("error", [MemoryError(), OSError("decoder error -9")])
def test_a_lack_of_memory_is_not_called_damage(copy, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(Image.Image, "crop", fail)
    assert copy("photo.png", "-o", "out.png", status=1).err.endswith("not enough memory for it.\n")


def test_a_result_from_an_earlier_readers_pixels_is_not_served(copy, samples, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(shortcut, "READER_REVISION", shortcut.READER_REVISION - 1)
        earlier.setattr(tiff_samples, "decode", lambda *_: np.zeros((48, 64, 3), "u1"))
        copy(samples / "tiff-lzma.tif", "-o", "out.png")
        assert pixels("out.png").max() == 0
    copy(samples / "tiff-lzma.tif", "-o", "out.png")
    assert np.array_equal(pixels("out.png"), pixels(samples / "chart.png"))


@pytest.mark.filterwarnings("ignore")
def test_any_changed_byte_gives_an_image_or_one_sentence(samples, tmp_path):
    chance, refused = np.random.default_rng(0), 0
    for path in sorted(samples.iterdir()):
        for _ in range(12):
            data = bytearray(path.read_bytes())
            data[chance.integers(min(len(data), 400))] = chance.integers(256)
            (tmp_path / "image").write_bytes(data)
            try:
                with open_image(tmp_path / "image") as picture:
                    picture.metadata.for_result(picture.size, (9, 9), keep_location=False)
                    picture.colour.profile(grey=False)
                    assert max(picture.size) > 5000 or picture.frames().ndim == 4
            except UpscaleError as error:
                assert "\n" not in str(error)
                refused += 1
    assert refused > 50
