import io
import struct
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
from encore_cache.upscaler.files.formats import FileOptions
from encore_cache.upscaler.files.metadata.bundle import Metadata
from encore_cache.upscaler.files.metadata.exif import Exif
from encore_cache.upscaler.files.write.assembly import CODECS
from encore_cache.upscaler.files.write.codec import Summary
from PIL import ExifTags, Image, ImageCms
from PIL.PngImagePlugin import PngInfo
from support.images import pixels, png_chunks, png_of

SUFFIXES = ["png", "jpg", "webp", "tif"]
Tag, Directory = ExifTags.Base, ExifTags.IFD
ARTIST = "© Zoë 写真".encode()
XMP = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" xmlns:e="http://ns.adobe.com/exif/1.0/"
 xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:ps="http://ns.adobe.com/photoshop/1.0/"
 xmlns:dji="http://www.dji.com/drone-dji/1.0/" tiff:Orientation="6" dji:GpsLongitude="WHERE-1"
 dji:LRFTargetLon="WHERE-6" dji:lat="WHERE-7">
<e:GPSLatitude>WHERE-2</e:GPSLatitude><ps:City>WHERE-3</ps:City>
<e:PixelXDimension>90</e:PixelXDimension><dc:title>Tom &amp; Zoë</dc:title>%s
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>"""


def camera_tags(model="Camera 1"):
    exif = Image.Exif()
    exif.update({Tag.Model: model, Tag.Artist: ARTIST, Tag.Orientation: 6})
    exif.update({Tag.XResolution: 300, Tag.YResolution: 300, Tag.ResolutionUnit: 2})
    exif[Directory.Exif] = {
        Tag.DateTimeOriginal: "2020:01:02 03:04:05",
        Tag.ExposureBiasValue: -0.5,
        Tag.ExifImageWidth: 90,
        Tag.ExifImageHeight: 60,
        Tag.MakerNote: b"WHERE-in-the-makers-note",
    }
    exif[Directory.GPSInfo] = {2: (48.0, 51.0, 30.0), 27: b"WHERE-4"}
    return exif.tobytes()


def save_camera_photo(name, model="Camera 1", more_xmp=""):
    Image.open("photo.png").save(name, exif=camera_tags(model), xmp=(XMP % more_xmp).encode())
    return name


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_photos_metadata_is_kept_corrected_and_without_its_location(encore, suffix):
    encore("upscale", save_camera_photo("in.jpg"), "-o", f"out.{suffix}")
    for name, scale in (("out", 2), ("again", 4)):  # the second reads what the first wrote
        data = Path(f"{name}.{suffix}").read_bytes()
        with Image.open(f"{name}.{suffix}") as image:
            exif, packet = image.getexif(), image.info["xmp"].decode()
            exif, details = dict(exif), exif.get_ifd(Directory.Exif)  # a TIFF's are read on demand
            assert image.size == (60 * scale, 90 * scale)
            assert suffix == "webp" or round(image.info["dpi"][0]) == 300 * scale
        assert (exif[Tag.Model], exif[Tag.Orientation]) == ("Camera 1", 1)
        assert exif[Tag.XResolution] == 300 * scale and ARTIST in data
        assert (details[Tag.ExifImageWidth], details[Tag.ExifImageHeight]) == image.size
        assert details[Tag.DateTimeOriginal] == "2020:01:02 03:04:05"
        assert details[Tag.ExposureBiasValue] == -0.5
        assert 'tiff:Orientation="1"' in packet and f"Dimension>{60 * scale}<" in packet
        assert "Tom &amp; Zoë" in packet
        assert b"WHERE" not in data and Directory.GPSInfo not in exif
        encore("upscale", f"out.{suffix}", "-o", f"again.{suffix}")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_keep_location_and_strip_are_hits_that_change_only_the_metadata(encore, suffix):
    encore("upscale", save_camera_photo("in.jpg"), "-o", f"kept.{suffix}", "--keep-location")
    with Image.open(f"kept.{suffix}") as image:
        assert image.getexif().get_ifd(Directory.GPSInfo)[2] == (48, 51, 30)
        assert image.info["xmp"].count(b"WHERE") == 5
    assert "HIT" in encore("upscale", "in.jpg", "-o", f"bare.{suffix}", "--strip").out
    with Image.open(f"bare.{suffix}") as image:
        assert "xmp" not in image.info and not {Tag.Model, Tag.XResolution} & {*image.getexif()}
    assert np.array_equal(pixels(f"bare.{suffix}"), pixels(f"kept.{suffix}"))


def test_a_hit_carries_the_current_files_metadata_and_the_store_holds_none(encore):
    for name, sign in (("first", "MISS"), ("second", "HIT"), ("first", "HIT")):
        source = save_camera_photo(f"{name}.jpg", model=f"{name}-secret")
        assert sign in encore("upscale", source, "-o", "out.jpg", "--keep-location").out
        assert Image.open("out.jpg").getexif()[Tag.Model] == f"{name}-secret"
    stored = b"".join(path.read_bytes() for path in Path("home").rglob("*") if path.is_file())
    assert b"\xff\xd8\xff" in stored and b"-secret" not in stored and b"WHERE" not in stored


@pytest.mark.parametrize("suffix", ["webp", "avif", "heic", "jxl"])
def test_the_other_formats_are_turned_once_and_keep_their_tags(copy, suffix):
    import pillow_jxl  # noqa: F401

    image, options = (
        Image.open("photo.png"),
        {"exif": camera_tags(), "quality": 95, "compress_metadata": True},
    )
    if suffix == "heic":
        pillow_heif.from_pillow(image).save("in.heic", **options)
    else:  # JPEG XL has an orientation of its own, and EXIF's does not count
        (image.rotate(-90, expand=True) if suffix == "jxl" else image).save(
            f"in.{suffix}", **options
        )
    copy(f"in.{suffix}", "-o", "out.png")
    assert Image.open("out.png").getexif()[Tag.Model] == "Camera 1"
    assert np.abs(pixels("out.png") - np.rot90(pixels("photo.png"), -1).astype(int)).mean() < 5


def test_a_description_that_holds_the_old_layout_is_dropped(encore):
    tifffile.imwrite("in.tif", pixels("photo.png"))
    encore("upscale", "in.tif", "-o", "out.tif")
    assert b'"shape"' in Path("in.tif").read_bytes()
    assert b'"shape"' not in Path("out.tif").read_bytes()


def test_the_print_size_stays(encore, samples):
    encore("upscale", samples / "dpi-300.jpg", "-o", "out.png", "--width", 96)
    assert round(Image.open("out.png").info["dpi"][0]) == 450
    encore("upscale", "photo.png", "-o", "none.jpg")
    assert "dpi" not in Image.open("none.jpg").info


def test_a_pngs_text_is_kept_wherever_it_lies(copy, samples):
    copy(samples / "png-with-prompt.png", "-o", "out.png")
    assert Image.open("out.png").text == Image.open(samples / "png-with-prompt.png").text != {}
    info = PngInfo()
    info.add_text("workflow", '{"a": "%s"}' % ("x" * 2_000_000), zip=True)
    info.add_itxt("Title", "写真", zip=True)
    block = camera_tags()
    info.add_text("Raw profile type exif", f"\nexif\n{len(block)}\n{block.hex()}\n")
    for name in ("exif:GPSLatitude", "City", "Country"):
        info.add_text(name, "WHERE-5")
    Image.open("photo.png").save("in.png", pnginfo=info)
    *chunks, end = png_chunks(Path("in.png").read_bytes())
    Path("in.png").write_bytes(png_of([*chunks, (b"tEXt", b"prompt\0{}"), end]))
    copy("in.png", "-o", "out.png")
    with Image.open("out.png") as image:
        assert sorted(image.text) == ["Title", "prompt", "workflow"]
        assert (image.text["Title"], len(image.text["workflow"])) == ("写真", 2_000_009)
        assert image.getexif()[Tag.Model] == "Camera 1"
    assert b"WHERE" not in Path("out.png").read_bytes()


@pytest.mark.parametrize("suffix", ["webp", "jpg", "tif"])
def test_a_workflow_survives_the_way_through_another_format(copy, suffix):
    info, text = PngInfo(), {"prompt": '{"a": 1}', "workflow": '{"b": "é"}'}
    for name, value in {**text, "parameters": "a cat"}.items():
        info.add_text(name, value)
    Image.open("photo.png").save("in.png", pnginfo=info)
    copy("in.png", "-o", f"between.{suffix}")
    copy(f"between.{suffix}", "-o", "out.png")
    with Image.open("out.png") as image:
        assert image.text == text
        comment = image.getexif().get_ifd(Directory.Exif)[Tag.UserComment]
        assert comment[8:].decode("utf-16-le" if suffix == "tif" else "utf-16-be") == "a cat"


def test_what_a_jpeg_cannot_hold_gives_way_to_the_rest(copy):
    info = PngInfo()
    info.add_text("workflow", "{" * 70_000)
    info.add_text("prompt", "{}")
    info.add_itxt("XML:com.adobe.xmp", XMP % f"<ps:History>{'x' * 70_000}</ps:History>")
    Image.open("photo.png").save("in.png", pnginfo=info)
    copy("in.png", "-o", "out.jpg")
    with Image.open("out.jpg") as image:
        assert image.getexif()[Tag.Model] == "prompt:{}" and b"Tom" in image.info["xmp"]


@pytest.mark.parametrize(
    "packet",
    [b"<a>WHERE", b'<!DOCTYPE a [<!ENTITY b "WHERE">]><a>&b;</a>', b"<a>" * 5000 + b"</a>" * 5000],
    ids=["unclosed", "entities", "deep"],
)
def test_damaged_metadata_is_dropped_and_the_photo_is_done(copy, packet):
    Image.open("photo.png").save("in.webp", exif=camera_tags()[:40], xmp=packet)
    copy("in.webp", "-o", "out.png")
    assert "xmp" not in Image.open("out.png").info


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_colour_profile_is_kept_and_is_part_of_the_key(copy, suffix):
    icc = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes() + bytes(70_000)
    Image.open("photo.png").save("tagged.png", icc_profile=icc)
    for name, expected in (("photo", None), ("tagged", icc)):
        copy(f"{name}.png", "-o", f"out.{suffix}", "--strip")
        with Image.open(f"out.{suffix}") as image:
            assert image.info.get("icc_profile") == expected


@pytest.mark.parametrize(
    ("name", "chunk"),
    [
        ("avif-pq.avif", (b"cICP", bytes([9, 16, 0, 1]))),
        ("png-cicp-pq.png", (b"cICP", bytes([9, 16, 0, 1]))),
        ("png-gamma-1.png", (b"gAMA", struct.pack(">I", 100_000))),
    ],
)
def test_a_png_keeps_any_colour_tag(copy, samples, name, chunk):
    copy(samples / name, "-o", "out.png")
    assert chunk in png_chunks(Path("out.png").read_bytes())


def as_shown(path):
    """The first pixel in sRGB, as littleCMS works it out from the file's profile."""
    with Image.open(path) as image:
        profile, srgb = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
        return np.array(ImageCms.profileToProfile(image, profile, srgb, outputMode="RGB"))[0, 0]


@pytest.mark.parametrize("suffix", ["jpg", "webp", "tif"])
@pytest.mark.parametrize(
    ("stored", "chunk", "shown"),
    [
        ((128, 55, 13), (b"gAMA", struct.pack(">I", 100_000)), (188, 128, 64)),
        (128, (b"gAMA", struct.pack(">I", 100_000)), (188, 188, 188)),
        ((200, 100, 50), (b"cICP", bytes([12, 13, 0, 1])), (215, 93, 31)),  # Display P3
        ((130, 130, 130), (b"cICP", bytes([9, 16, 0, 1])), (187, 187, 187)),  # 101 nits of 203
    ],
)
def test_the_other_formats_get_a_profile_that_says_the_same(copy, suffix, stored, chunk, shown):
    Image.new("L" if stored == 128 else "RGB", (16, 16), stored).save("in.png")
    header, *rest = png_chunks(Path("in.png").read_bytes())
    Path("in.png").write_bytes(png_of([header, chunk, *rest]))
    copy("in.png", "-o", f"out.{suffix}", "--quality", 100)
    assert np.abs(as_shown(f"out.{suffix}") - np.array(shown)).max() <= 3


def test_a_grey_profile_still_applies_in_a_webp(copy):
    Image.new("L", (16, 16), 128).save("in.png")
    header, *rest = png_chunks(Path("in.png").read_bytes())
    Path("in.png").write_bytes(png_of([header, (b"gAMA", struct.pack(">I", 100_000)), *rest]))
    copy("in.png", "-o", "grey.tif")
    assert tifffile.TiffFile("grey.tif").pages[0].iccprofile[16:20] == b"GRAY"
    copy("grey.tif", "-o", "out.webp")
    assert np.abs(as_shown("out.webp") - 188.0).max() <= 2


def test_a_cameras_adobe_rgb_gets_its_profile(copy):
    exif = Image.Exif()
    exif[Directory.Exif] = {Tag.ColorSpace: 0xFFFF, Directory.Interop: {1: "R03"}}
    Image.new("RGB", (16, 16), (100, 150, 100)).save("in.jpg", exif=exif, quality=100)
    copy("in.jpg", "-o", "out.png")
    assert np.abs(as_shown("out.png") - np.array([66, 151, 97])).max() <= 3


def test_any_changed_byte_of_the_tags_still_gives_a_file_of_each_format():
    chance, block, packet = np.random.default_rng(0), camera_tags(), (XMP % "").encode()
    for _ in range(300):
        changed = [bytearray(block), bytearray(packet)]
        for data in changed:
            data[chance.integers(len(data))] = chance.choice([0, 1, 5, 11, 12, 16, 65, 128, 255])
        metadata = Metadata(Exif.parse(bytes(changed[0])), bytes(changed[1]))
        metadata = metadata.for_result((90, 60), (1, 1), keep_location=True)
        for format, kind in CODECS.items():
            codec = kind((1, 1, 1, 3), FileOptions(format))
            head, _ = codec.enclose([Summary(1)])
            assert codec.add_metadata(head, metadata, 1)[0].startswith(codec.signatures)


def corrected(properties, *, orientation=1, text=None, keep_location=False):
    packet = (XMP % properties).replace('Orientation="6"', f'Orientation="{orientation}"')
    metadata = Metadata(xmp=packet.encode(), text=text or {})
    return metadata.for_result((10, 10), (20, 30), keep_location=keep_location)


@pytest.mark.parametrize("keep", [False, True])
def test_a_location_is_found_in_keywords_and_under_other_names(keep):
    keywords = "".join(f"<rdf:li>{it}</rdf:li>" for it in ("geo:lat=WHERE", "geology"))
    properties = f"<dc:subject><rdf:Bag>{keywords}</rdf:Bag></dc:subject>"
    for name in ("verbatimCoordinates", "locality", "LRFTargetAlt", "stateProvince"):
        properties += f"<dji:{name}>WHERE</dji:{name}>"
    properties += "<dc:rights><rdf:Alt><rdf:li>Mine</rdf:li></rdf:Alt></dc:rights>"
    places = ("Coordinates", "geo", "Geotag", "Place", "Position")
    text = dict.fromkeys([*places, "xmp", "allocation"], "text")
    found = corrected(properties, text=text, keep_location=keep)
    assert found.xmp.count(b"WHERE") == 10 * keep
    assert b"geology" in found.xmp and b"Mine" in found.xmp
    assert found.text.keys() == {"allocation", *places * keep}


def test_the_sizes_of_a_panorama_and_of_marked_faces_are_corrected():
    sizes = {
        "FullPanoWidthPixels": 40,
        "CroppedAreaImageHeightPixels": 10,
        "CroppedAreaTopPixels": 0,
    }
    properties = "".join(f"<ps:{name}>{size}</ps:{name}>" for name, size in sizes.items())
    properties += '<ps:Regions><ps:AppliedToDimensions ps:w="10" ps:h="10"/></ps:Regions>'
    packet = corrected(properties).xmp.decode()
    for part in ("WidthPixels>80<", "HeightPixels>30<", "TopPixels>0<", 'ps:w="20" ps:h="30"'):
        assert part in packet
    assert b"Regions" not in corrected(properties, orientation=6).xmp
