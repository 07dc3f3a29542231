"""One 3x3 convolution in Triton, with bias, activation, residuals and enlargement in its pass.

Activations are fp16 (batch, height, width, channels). A layer reads the first channels of one
buffer and writes a slice of another, or of the same one, so a dense block concatenates nothing.
Importing this module imports Triton, which is optional.
"""

# Triton compiles these functions from their source, and reads their annotations as its own types.
# mypy: allow-untyped-defs, allow-incomplete-defs

import torch
import triton
import triton.language as tl

from .fused import Call, Variant

_PIXELS, _ROWS = 64, 4  # that each program makes; neighbouring rows share what is loaded


def launch(call: Call) -> None:
    frames, height, width, _ = call.target.shape
    weights, bias, slope = call.layer.tensors
    grid = (triton.cdiv(width, _PIXELS), triton.cdiv(height, _ROWS), frames)
    buffers = (call.source, weights, bias, slope, call.target, call.near, call.far)
    numbers = (call.gain, call.near_gain, height, width, 3 * len(weights))
    _convolve[grid](*buffers, *numbers, *call.variant, _PIXELS, _ROWS, **_options(call.variant))


def compile_variant(variant: Variant) -> triton.compiler.CompiledKernel:
    """Compiles what `launch` will run, without touching the card's memory."""
    half, full = torch.float16, torch.float32
    near, far = (half if pitch else None for pitch in (variant.near, variant.far))
    buffers, numbers = (half, half, full, full, half, near, far), (1.0, 1.0, 2, 2, 2)
    return _convolve.warmup(
        *buffers, *numbers, *variant, _PIXELS, _ROWS, grid=(1,), **_options(variant)
    )


def _options(variant: Variant) -> dict[str, int]:
    return {"num_warps": 4, "num_stages": 3 if variant.outputs == 64 else 2}


# fmt: off
@triton.jit
def _row(source, y, x, height, width, PITCH: tl.constexpr, UP: tl.constexpr):
    """Some channels of some pixels of one row, with zeros past the image's edge."""
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    row = source + (y >> UP).to(tl.int64) * (width >> UP) * PITCH
    return tl.load(row + ((x >> UP) * PITCH)[:, None], inside[:, None], 0.0)


@triton.jit
def _finish(total, y, x, frame, height, width, bias, slope, target, near, far, gain, near_gain,
            N: tl.constexpr, PITCH: tl.constexpr, NEAR: tl.constexpr, FAR: tl.constexpr):
    n = tl.arange(0, N)[None, :]
    inside = ((y < height) & (x < width))[:, None]
    pixel = ((frame * height + y) * width + x)[:, None]
    total += tl.load(bias + n)
    total = tl.where(total < 0, total * tl.load(slope + n), total) * gain
    if NEAR:
        total += tl.load(near + pixel * NEAR + n, inside, 0.0).to(tl.float32) * near_gain
    if FAR:
        total += tl.load(far + pixel * FAR + n, inside, 0.0).to(tl.float32)
    tl.store(target + pixel * PITCH + n, total.to(tl.float16), inside)


# With the sizes left out of the specialisation, no size of image compiles the kernel anew.
@triton.jit(do_not_specialize=["height", "width", "steps"])
def _convolve(source, weights, bias, slope, target, near, far, gain, near_gain,
              height, width, steps,
              IN: tl.constexpr, OUT: tl.constexpr, NEAR: tl.constexpr, FAR: tl.constexpr,
              UP: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
              M: tl.constexpr, ROWS: tl.constexpr):
    """The constants from IN to K are the fields of a `Variant`. ROWS must be 4."""
    x = tl.program_id(0) * M + tl.arange(0, M)
    y = tl.program_id(1) * ROWS
    frame = tl.program_id(2).to(tl.int64)
    k = tl.arange(0, K)
    source += frame * (height >> UP) * (width >> UP) * IN + k[None, :]
    weights += k[:, None] + tl.arange(0, N)[None, :] * K
    t0 = tl.zeros((M, N), tl.float32)
    t1, t2, t3 = t0, t0, t0
    for step in range(steps):  # three columns of taps for each K channels
        at, beside = source + step // 3 * K, x + step % 3 - 1
        up = tl.load(weights + step * (3 * N * K))
        level = tl.load(weights + step * (3 * N * K) + N * K)
        down = tl.load(weights + step * (3 * N * K) + 2 * N * K)
        a = _row(at, y - 1, beside, height, width, IN, UP)
        b = _row(at, y, beside, height, width, IN, UP)
        c = _row(at, y + 1, beside, height, width, IN, UP)
        t0 = tl.dot(c, down, tl.dot(b, level, tl.dot(a, up, t0)))
        d = _row(at, y + 2, beside, height, width, IN, UP)
        t1 = tl.dot(d, down, tl.dot(c, level, tl.dot(b, up, t1)))
        e = _row(at, y + 3, beside, height, width, IN, UP)
        f = _row(at, y + 4, beside, height, width, IN, UP)
        t2 = tl.dot(e, down, tl.dot(d, level, tl.dot(c, up, t2)))
        t3 = tl.dot(f, down, tl.dot(e, level, tl.dot(d, up, t3)))
    _finish(t0, y, x, frame, height, width, bias, slope, target, near, far, gain, near_gain,
            N, OUT, NEAR, FAR)
    _finish(t1, y + 1, x, frame, height, width, bias, slope, target, near, far, gain, near_gain,
            N, OUT, NEAR, FAR)
    _finish(t2, y + 2, x, frame, height, width, bias, slope, target, near, far, gain, near_gain,
            N, OUT, NEAR, FAR)
    _finish(t3, y + 3, x, frame, height, width, bias, slope, target, near, far, gain, near_gain,
            N, OUT, NEAR, FAR)
# fmt: on
