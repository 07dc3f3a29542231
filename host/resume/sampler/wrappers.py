"""Getting between a sampler and its network, through the host's public wrappers."""

import weakref
from collections.abc import Callable
from typing import Any

from comfy.model_patcher import create_model_options_clone
from comfy.patcher_extension import WrappersMP, add_wrapper_with_key

from .run import Run
from .surroundings import Call


def with_wrappers(options: Any, run: weakref.ref[Run], fail: Callable[[], None]) -> Any:
    """The wrappers are plain functions that hold no run, since packs copy and keep the options."""

    def around_call(executor: Any, *given: Any, **named: Any) -> Any:
        call, live = Call(executor, given, named), run()
        return call.run() if live is None else live.call(call)

    def counting(callback: Any) -> Any:
        def count(step: int, *rest: Any) -> Any:
            if (live := run()) is not None:
                live.pace.done = step + 1
            return None if callback is None else callback(step, *rest)

        return count

    def around_steps(executor: Any, *given: Any, **named: Any) -> Any:
        """Only here have all other wrappers of the call been added, so that this one is last."""
        try:
            guider, sigmas, extra, callback, *rest = given
            if (live := run()) is not None:
                live.pace.steps = len(sigmas) - 1
                _add(WrappersMP.APPLY_MODEL, around_call, extra["model_options"])
                given = (guider, sigmas, extra, counting(callback), *rest)
        except Exception:
            fail()
        return executor(*given, **named)

    options = create_model_options_clone(options)
    _add(WrappersMP.SAMPLER_SAMPLE, around_steps, options)
    return options


def _add(kind: str, wrapper: Callable[..., Any], options: Any) -> None:
    add_wrapper_with_key(kind, "encore", wrapper, options, is_model_options=True)
