from unittest.mock import patch

import numpy as np
import pytest
import torch
from encore_cache.upscaler.levels import from_pixels
from encore_cache.upscaler.pixels import paint
from encore_cache.upscaler.tiling.canvas import fill
from encore_cache.upscaler.tiling.grid import spans
from encore_cache.upscaler.tiling.plan import ReceptiveField, plan_for
from encore_cache.upscaler.tiling.resize import Axis, resize
from encore_cache.upscaler.tiling.stitch import stitch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

seeded = settings(max_examples=150)
sides = st.integers(1, 120)


@st.composite
def grids(draw):
    tile = draw(st.integers(16, 60))
    plan = plan_for(tile, ReceptiveField(draw(st.integers(0, tile)), draw(st.booleans())))
    height, width, scale = draw(sides), draw(sides), draw(st.integers(1, 3))
    return plan.grid(height, width, scale), height * scale, width * scale


def pieces_of(grid, image):
    def cut(frame, cell):
        parts = (slice(s.keep.start * grid.scale, s.keep.stop * grid.scale) for s in cell)
        return from_pixels(frame[tuple(parts)].copy())

    return stitch(grid, len(image), (cut(frame, cell) for frame in image for cell in grid.cells))


def random_image(height, width, channels=3):
    return np.random.default_rng(0).integers(65536, size=(2, height, width, channels), dtype="u2")


@seeded
@given(grids())
def test_pieces_cover_the_image_once_and_agreeing_tiles_are_unchanged(case):
    grid, height, width = case
    image = random_image(height, width)
    pieces = list(pieces_of(grid, image))
    assert sum(piece.levels.numel() for piece in pieces) == image.size
    assert np.array_equal(fill(np.zeros_like(image), iter(pieces)), image)


@seeded
@given(sides, sides, st.integers(16, 60), st.integers(0, 16))
def test_a_longer_image_moves_no_tile_but_the_last(size, more, tile, overlap):
    short, long = (spans(side, tile, overlap, overlap // 4) for side in (size, size + more))
    assert short[:-1] == long[: len(short) - 1]


def test_disagreeing_tiles_fade_into_each_other():
    grid = plan_for(32, ReceptiveField(16, exact=False)).grid(1, 64, 1)
    tiles = (from_pixels(np.full((1, 36, 1), level, "u2")) for level in (0, 800))
    row = fill(np.zeros((1, 1, 64, 1), "u2"), stitch(grid, 1, tiles)).ravel()
    assert row[27:37].tolist() == [0, 50, 150, 250, 350, 450, 550, 650, 750, 800]


@seeded
@given(grids(), st.integers(1, 200), st.integers(1, 200))
def test_resizing_in_pieces_equals_pillow_on_the_whole(case, new_height, new_width):
    grid, height, width = case
    image = random_image(height, width, 1)
    axes = Axis(height, 0, new_height), Axis(width, 0, new_width)
    pieces = resize(pieces_of(grid, image), *axes, torch.device("cpu"))
    with patch("encore_cache.upscaler.tiling.resize._COLUMNS", 23):
        result = fill(np.zeros((2, new_height, new_width, 1), "u2"), pieces)
    for frame, got in zip(image, result, strict=True):
        whole = Image.fromarray(frame[..., 0].astype("f")).resize(
            (new_width, new_height), Image.LANCZOS
        )
        assert np.abs(np.clip(whole, 0, 65535) - got[..., 0]).max() < 1


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), (">u2", 65535), ("f4", 1)])
def test_every_level_is_painted_to_the_nearest_value(dtype, white):
    levels = np.arange(65536, dtype="u2").reshape(1, -1, 1)
    band = np.zeros(levels.shape, dtype)
    paint(band, 0, 0, levels)
    assert (band.min(), band.max()) == (0, white)
    assert np.abs(band - levels / 65535 * white).max() < (1e-7 if white == 1 else 0.5)
