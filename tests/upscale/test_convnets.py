import copy

import numpy as np
import pytest
import torch
from encore_cache.upscaler.fast import convolve, strips
from encore_cache.upscaler.fast.convnets import in_strips
from encore_cache.upscaler.fast.structure import describe
from spandrel.architectures.Compact import Compact
from spandrel.architectures.ESRGAN import ESRGAN
from spandrel.architectures.SPAN import SPAN
from support.material import random_model

SMALL = {"num_filters": 8, "num_blocks": 1}


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        (Compact, {"upscale": 1}),
        (Compact, {"upscale": 3, "num_conv": 3}),
        (Compact, {"num_in_ch": 1, "num_out_ch": 1, "num_conv": 0}),
        (Compact, {"num_feat": 64, "upscale": 4}),
        (ESRGAN, {**SMALL, "num_filters": 64, "scale": 2}),
        (ESRGAN, {**SMALL, "scale": 1}),
        (ESRGAN, {**SMALL, "num_blocks": 2}),
        (ESRGAN, {**SMALL, "scale": 8}),
        (ESRGAN, {**SMALL, "in_nc": 12, "shuffle_factor": 2}),
        (ESRGAN, {**SMALL, "in_nc": 48, "shuffle_factor": 4}),
        (SPAN, {"num_in_ch": 3, "num_out_ch": 3, "upscale": 2}),
        (SPAN, {"num_in_ch": 1, "num_out_ch": 1, "feature_channels": 8, "norm": False}),
    ],
)
@torch.inference_mode()
def test_any_box_of_any_window_equals_the_plain_model(architecture, options, monkeypatch):
    monkeypatch.setattr(strips, "_PIXELS_PER_THREAD", 300)
    monkeypatch.setattr(convolve, "_LEAST_PIXELS", 100)
    model, rng = random_model(architecture, **options), np.random.default_rng(0)
    for weight in model.model.parameters():
        weight.mul_(1.6)  # so that deep layers matter to the result
    if architecture is SPAN:
        model.model.img_range = 2  # at 255, random weights give values far outside 0..1
    forward = in_strips(describe(copy.deepcopy(model.model)), strips.Workspace())
    for _ in range(6):
        height, width = (int(side) * 4 for side in rng.integers(1, 22, 2))
        images = torch.rand(int(rng.integers(1, 3)), model.input_channels, height, width)
        rows, columns = (sorted(rng.choice(side + 1, 2, replace=False)) for side in (height, width))
        box = strips.Box(*map(int, (*rows, *columns)))
        expected = box.scaled(model.scale).of(model.model(images))
        torch.testing.assert_close(forward(images, box), expected, atol=2e-5, rtol=1e-5)
        forward(torch.full_like(images, torch.nan), box)  # nothing of one tile may reach the next


def test_a_variant_with_other_layers_runs_plainly():
    assert describe(random_model(ESRGAN, **SMALL, plus=True).model) is None
    model = random_model().model
    model.body[2].padding_mode = "circular"
    assert describe(model) is None
    model = random_model().model
    model.body[1] = torch.nn.LeakyReLU(inplace=True)
    assert describe(model) is None
