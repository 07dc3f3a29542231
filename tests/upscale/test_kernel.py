"""The fused kernel, run in Triton's interpreter and compiled for cards that are not here."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from encore_cache.cache_backend import reports
from encore_cache.upscaler.fast import bands, compiler
from encore_cache.upscaler.fast.fused import can_fuse, fuse
from encore_cache.upscaler.fast.structure import describe
from encore_cache.upscaler.model import network
from encore_cache.upscaler.model.runner import Runner
from spandrel.architectures.Compact import Compact
from spandrel.architectures.ESRGAN import ESRGAN
from support.fake_gpu import CUDA, fake_gpu
from support.jobs import noise, upscale
from support.material import psnr, random_model, small_model, untiled

pytest.importorskip("triton", reason="NO TRITON, SO THE FUSED KERNEL WAS NOT TESTED")

from encore_cache.upscaler.fast import kernel

needs_interpreter = pytest.mark.skipif(
    torch.cuda.is_available(), reason="test_gpu.py runs the kernel on the card instead"
)
SHARED_MEMORY = 99 * 1024  # the most that one block gets on sm_86, sm_89 and sm_120
ONE_BLOCK = {"num_blocks": 1}


@needs_interpreter
@pytest.mark.parametrize(
    ("architecture", "options", "shape"),
    [
        (Compact, {"num_feat": 64, "upscale": 4}, (2, 6, 67)),
        (Compact, {"num_feat": 24, "upscale": 3}, (1, 5, 9)),
        (Compact, {"num_feat": 48, "upscale": 1, "num_in_ch": 1, "num_out_ch": 1}, (1, 1, 1)),
        (ESRGAN, ONE_BLOCK, (1, 4, 5)),
        (ESRGAN, {**ONE_BLOCK, "scale": 2, "num_filters": 32}, (2, 3, 7)),
        (ESRGAN, {"num_blocks": 2, "scale": 1, "num_filters": 16}, (1, 4, 3)),
        (ESRGAN, {**ONE_BLOCK, "in_nc": 12, "shuffle_factor": 2}, (1, 4, 8)),
        (ESRGAN, {**ONE_BLOCK, "in_nc": 48, "shuffle_factor": 4}, (1, 8, 12)),
    ],
    ids=["compact", "narrow", "grey", "x4", "old x2", "old x1", "x2", "x1"],
)
@torch.inference_mode()
def test_the_kernel_equals_the_plain_model(architecture, options, shape, monkeypatch):
    monkeypatch.setattr(bands, "BAND_ROWS", 3)
    model = random_model(architecture, **options)
    for weight in model.model.parameters():
        weight.mul_(1.4 + 0.4 * torch.rand_like(weight))  # so that every layer and slope matters
    images = torch.rand(shape[0], model.input_channels, *shape[1:]).half()
    expected = model.model(images.float())
    result = fuse(describe(model.model.half()))(kernel.launch, images)
    assert (result - expected).abs().max() < 0.003 * expected.abs().max()


def test_only_what_the_kernel_can_run_is_fused():
    assert not can_fuse(describe(random_model(num_feat=96).model))
    assert not can_fuse(describe(random_model(ESRGAN, **ONE_BLOCK, num_filters=24).model))
    assert not can_fuse(describe(small_model("span").model))


@pytest.mark.parametrize(
    ("capability", "precision", "has_triton", "is_fused"),
    [
        ((8, 6), "fp16", True, True),
        ((7, 5), "fp16", True, False),
        ((8, 6), "fp32", True, False),
        ((8, 6), "fp16", False, False),
    ],
)
def test_it_needs_tensor_cores_fp16_and_triton(
    capability, precision, has_triton, is_fused, monkeypatch
):
    monkeypatch.setattr(compiler, "is_triton_installed", lambda: has_triton)
    with fake_gpu(capability) as gpu:
        assert ("fused" in Runner(random_model(), gpu.device(), precision).paths) == is_fused


def test_it_compiles_for_consumer_cards_and_a_launch_compiles_nothing_more(tmp_path):
    environ = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [
        sys.executable,
        "-m",
        "support.compile_kernel",
        "86:compact,esrgan",
        "89:compact",
        "120:compact",
    ]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[1], env=environ)
    for card in json.loads(output).values():
        assert card["variants"] >= 2 and card["compiled_by_launches"] == 0
        assert card["all_use_tensor_cores"] and card["shared_memory"] <= SHARED_MEMORY


@needs_interpreter
class TestInAJob:
    FRAMES = noise(3, 36)

    @pytest.fixture
    def card(self, monkeypatch):
        """Compiling takes until the test lets it `finish`."""
        monkeypatch.setattr(network, "_PROBE_SIZE", (4, 6))
        monkeypatch.setattr(compiler, "_PAUSE_SECONDS", 0)
        may_finish = threading.Event()

        def finish():
            may_finish.set()
            for thread in threading.enumerate():
                if thread.name == "encore-compile":
                    thread.join()

        monkeypatch.setattr(
            kernel, "compile_variant", lambda _: may_finish.wait() and {(1, 1, 1): 0}
        )
        with fake_gpu((8, 6)) as gpu:
            yield SimpleNamespace(device=gpu.device(), finish=finish, may_finish=may_finish)
            finish()

    @staticmethod
    def paths(store):
        return [entry["parts"]["path"] for entry in reports.entries(store)]

    def test_no_job_waits_for_it_and_the_path_that_ran_is_in_the_key(self, card, store):
        model = random_model()
        model.model.body[1].weight.data.uniform_()  # with slopes of 1/4, both paths round alike
        first, _ = upscale(model, self.FRAMES, store, card.device)
        assert self.paths(store) == ["plain"]
        card.finish()
        again, hit = upscale(model, self.FRAMES, store, card.device)
        assert hit.miss is None and np.array_equal(again, first)
        fused, _ = upscale(model, self.FRAMES, store, card.device, cache="refresh")
        assert self.paths(store) == ["fused"] and not np.array_equal(fused, first)
        assert psnr(fused, untiled(model, self.FRAMES)) > 65
        assert np.array_equal(upscale(model, self.FRAMES, store, card.device)[0], fused)

    def test_a_long_job_changes_to_it_midway(self, card, store, monkeypatch):
        model, options = random_model(), {"tile": 16, "overlap": 2}

        def progress(done, total):
            if done == 1:
                card.may_finish.set()
                monkeypatch.setattr(compiler, "_PATIENCE_SECONDS", 0)

        first, _ = upscale(model, self.FRAMES, store, card.device, progress=progress, **options)
        again, hit = upscale(model, self.FRAMES, store, card.device, **options)
        assert self.paths(store) == ["several"] and hit.miss is None
        assert np.array_equal(again, first)

    @pytest.mark.parametrize("fault", ["compiling", "launching", "result"])
    def test_any_fault_switches_it_off_with_one_line(self, card, store, monkeypatch, caplog, fault):
        name = "compile_variant" if fault == "compiling" else "launch"
        wrong = (lambda call: call.target.zero_()) if fault == "result" else (lambda given: 1 / 0)
        monkeypatch.setattr(kernel, name, wrong)
        model = random_model()
        for _ in range(3):
            result, _ = upscale(model, self.FRAMES, store, card.device, cache="refresh")
            card.finish()
        assert psnr(result, untiled(model, self.FRAMES)) > 60
        assert self.paths(store) == ["plain"] and len(caplog.messages) == 1


def test_compiling_waits_for_a_pause_or_until_a_job_has_earned_it(monkeypatch):
    clock, loaded = SimpleNamespace(now=100.0), []
    clock.monotonic, clock.sleep = lambda: clock.now, lambda seconds: threading.Event().wait(0.001)
    monkeypatch.setattr(compiler, "time", clock)
    kernels = compiler.Compiler(CUDA)
    monkeypatch.setattr(kernels, "_load", lambda _: loaded.append(threading.current_thread()))
    try:
        while not kernels.is_ready({"variant"}):
            clock.now += 2  # a slow tile is no pause
            threading.Event().wait(0.01)
        assert clock.now == 110 and loaded == [threading.current_thread()]
    finally:
        kernels.end_job()
        clock.now += 5  # the pause that the background thread is waiting for
