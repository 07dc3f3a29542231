import numpy as np
import pytest
import torch
from encore_cache.upscaler.cached.engine import Engine
from encore_cache.upscaler.cached.job import Job
from encore_cache.upscaler.masks import with_mask
from encore_cache.upscaler.options import Options, UpscaleError
from hypothesis import given
from hypothesis import strategies as st
from support.jobs import CPU, noise, upscale
from support.material import random_model

MODEL = random_model()
sides = st.integers(50, 3000)


def size_of(source_width, source_height, **options):
    frames = np.broadcast_to(np.uint8(0), (1, source_height, source_width, 3))
    _, height, width, _ = Job(Engine(MODEL, CPU, Options(**options), None), frames).shape
    return width, height


@given(sides, sides, sides, sides)
def test_one_side_keeps_the_aspect_ratio_and_both_fit_inside(across, down, width, height):
    assert size_of(across, down, width=width) == (
        width,
        pytest.approx(down * width / across, abs=1),
    )
    assert size_of(across, down, height=height)[1] == height
    both = size_of(across, down, width=width, height=height)
    assert both[0] <= width and both[1] <= height
    assert both in (size_of(across, down, width=width), size_of(across, down, height=height))


def test_a_width_shares_its_result_with_the_scale_that_gives_it(store):
    by_scale, _ = upscale(MODEL, noise(20, 30), store, scale=3)
    by_width, outcome = upscale(MODEL, noise(20, 30), store, width=90)
    assert outcome.miss is None and np.array_equal(by_scale, by_width)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scale": 2, "height": 100}, "scale and height both"),
        ({"width": -1}, "width must be"),
        ({"height": 10**7}, "height must be"),
        ({"width": 6500}, "65.0 times"),
    ],
)
def test_a_size_that_cannot_be_is_refused(options, cause):
    with pytest.raises(UpscaleError, match=cause):
        size_of(100, 100, **options)


def test_a_mask_becomes_alpha_for_every_frame():
    images, mask = torch.rand(2, 6, 8, 3), torch.rand(6, 8)
    joined = with_mask(images, mask)
    assert torch.equal(joined[..., :3], images)
    assert torch.equal(joined[..., 3], (1 - mask).expand(2, 6, 8))
    assert torch.equal(with_mask(joined, mask), joined)


def test_a_mask_of_another_size_is_stretched():
    alpha = with_mask(torch.rand(1, 6, 8, 1), torch.tensor([[[0.0, 1.0]]]))[0, ..., 1]
    assert alpha[:, :2].min() > 0.9999 and alpha[:, -2:].max() < 0.0001


def test_the_empty_mask_of_load_image_adds_nothing():
    images = torch.rand(3, 64, 64, 3)
    assert with_mask(images, torch.zeros(2, 64, 64)) is images


def test_masks_that_do_not_match_the_batch_are_refused():
    with pytest.raises(UpscaleError, match="2 masks for a batch of 3"):
        with_mask(torch.rand(3, 6, 8, 3), torch.ones(2, 6, 8))
