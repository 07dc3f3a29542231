import io

import numpy as np
import pytest
from encore_cache.upscaler.cached.to_files import FileProduct
from encore_cache.upscaler.files.formats import Profile
from encore_cache.upscaler.files.vips import pyvips
from encore_cache.upscaler.pixels import Piece
from PIL import Image


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("size", [(1, 1), (37, 300), (3, 16383)])
def test_text_leaves_the_picture_as_it_is(tmp_path, size, channels):
    pixels = np.random.default_rng(0).integers(0, 65536, (*size, channels), np.uint16)
    files = []
    for text in ({}, {"prompt": "{}", "workflow": "x" * 70_001}):
        product = FileProduct((1, *pixels.shape), Profile("webp"), [tmp_path / "a.webp"], text)
        product.make(iter([Piece(0, 0, 0, pixels)]), len)
        files.append(data := (tmp_path / "a.webp").read_bytes())
        assert int.from_bytes(data[4:8], "little") == len(data) - 8
        assert pyvips.Image.new_from_buffer(data, "").numpy().shape[:2] == size
    plain, with_text = (Image.open(io.BytesIO(data)) for data in files)
    assert (with_text.mode, with_text.tobytes()) == (plain.mode, plain.tobytes())
    assert sorted(with_text.getexif().values()) == ["prompt:{}", "workflow:" + "x" * 70_001]
