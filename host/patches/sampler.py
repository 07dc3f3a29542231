"""The patch through which every sampler that uses the host's guider is recorded and resumed."""

import functools
from collections.abc import Callable
from typing import Any

from .patch import Around, Patch


class StartOver(BaseException):
    """The replayed steps cannot be trusted. Like a cancel, it passes a pack's error handling."""


def patch(around_sampling: Callable[..., Around]) -> Patch:
    return _Sampling(
        "comfy.samplers:CFGGuider.sample",
        ("self", "noise", "latent_image", "sampler", "sigmas"),
        around_sampling,
        why="To record the network's outputs, and to replay them after a crash or a cancel.",
        if_missing="A sampler that was cut off starts over.",
    )


class _Sampling(Patch):
    """Unlike other targets, this one runs a second time if a replay turns out to be unsound."""

    def wrap(self, original: Any) -> Any:
        hooked = super().wrap(original)

        @functools.wraps(original)
        def sample(*given: Any, **named: Any) -> Any:
            try:
                return hooked(*given, **named)
            except StartOver:
                pass  # leaving the handler frees the tensors that the traceback holds
            return original(*given, **named)

        return sample
