"""Compiles the fused kernel with no GPU: python -m support.compile_kernel 86:compact,esrgan ...

Triton's driver is replaced by one that only names a card. The rest is the way that a job takes.
"""

import json
import sys
from types import SimpleNamespace
from unittest.mock import patch

import torch
import triton
from encore_cache.upscaler.fast import kernel
from encore_cache.upscaler.fast.fused import fuse, variants_of
from encore_cache.upscaler.fast.structure import describe
from triton.backends.compiler import GPUTarget

from support.material import small_model


def compile_for(request):
    number, names = request.split(":")
    capability = int(number)
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: capability,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
        )
    )
    forwards = [fuse(describe(small_model(name).model.half())) for name in names.split(",")]
    variants = {variant for forward in forwards for variant in variants_of(forward, 3)}
    compiled = [kernel.compile_variant(variant) for variant in variants]
    chosen, run = [], kernel._convolve.run

    def choose_only(*arguments, **options):
        chosen.append(run(*arguments, **{**options, "warmup": True}))

    with patch.object(kernel._convolve, "run", choose_only), torch.inference_mode():
        for forward in forwards:
            for shape in ((1, 3, 1, 1), (2, 3, 16, 64), (3, 3, 131, 17)):
                forward(kernel.launch, torch.zeros(shape).half())
    return {
        "variants": len(variants),
        "compiled_by_launches": len(set(chosen) - set(compiled)),
        "all_use_tensor_cores": all("mma.sync" in it.asm["ptx"] for it in compiled),
        "shared_memory": max(it.metadata.shared for it in compiled),
    }


if __name__ == "__main__":
    print(json.dumps({request: compile_for(request) for request in sys.argv[1:]}))
