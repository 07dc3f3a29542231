"""Compiling the fused kernel without making a job wait for it."""

import importlib.util
import logging
import math
import threading
import time
from collections.abc import Set
from functools import cache

import torch

from .fused import Call, Variant

_log = logging.getLogger("encore")

# Compiling holds Python's lock, which would stall a job that launches thousands of small steps.
# So it waits for a pause between jobs of at least this long.
_PAUSE_SECONDS = 1.0
# By now a job without pauses has gained more on the stock node than compiling will cost it.
_PATIENCE_SECONDS = 10.0


def has_tensor_cores(where: torch.device) -> bool:
    """Whether Triton can use them, which it does from NVIDIA's RTX 30 series on."""
    is_nvidia = where.type == "cuda" and torch.version.hip is None
    return is_nvidia and torch.cuda.get_device_capability(where) >= (8, 0)


@cache
def is_triton_installed() -> bool:
    return importlib.util.find_spec("triton") is not None


class Compiler:
    """The kernel's state on one card. Once it is switched off, it stays off until a restart."""

    def __init__(self, where: torch.device) -> None:
        self.is_off = False
        self._where = where
        self._compiled: set[Variant] = set()
        self._requested: set[Variant] = set()
        self._lock = threading.Lock()
        self._busy_since = 0.0
        self._idle_since: float | None = -math.inf  # None while a job runs

    def is_ready(self, variants: Set[Variant]) -> bool:
        """To be asked before each tile. What is missing is compiled in the background."""
        now = time.monotonic()
        if self._is_pausing():
            self._busy_since = now
        self._idle_since = None
        if now - self._busy_since >= _PATIENCE_SECONDS:
            self.compile(variants)
        elif missing := variants - self._requested - self._compiled:
            self._requested |= missing
            threading.Thread(
                target=self._compile_in_pauses, args=[missing], name="encore-compile"
            ).start()
        return not self.is_off and variants <= self._compiled

    def end_job(self) -> None:
        if self._idle_since is None:
            self._idle_since = time.monotonic()

    def compile(self, variants: Set[Variant]) -> None:
        with self._lock:
            try:
                for variant in () if self.is_off else variants - self._compiled:
                    self._load(variant)
                    self._compiled.add(variant)
            except Exception as error:  # Triton needs a C compiler and a driver that suits it
                self.is_off = True
                cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
                _log.warning("Encore: the fused kernel is off, as it did not compile (%s)", cause)

    def wait(self) -> None:
        """Returns once all that has been asked for is compiled, or the kernel is off."""
        self.compile(set(self._requested))

    def launch(self, call: Call) -> None:
        from . import kernel

        with torch.cuda.device(self._where):  # Triton launches on the current card
            kernel.launch(call)

    def _is_pausing(self) -> bool:
        since = self._idle_since
        return since is not None and time.monotonic() - since >= _PAUSE_SECONDS

    def _load(self, variant: Variant) -> None:
        from . import kernel

        with torch.cuda.device(self._where):
            # Giving a grid builds the launcher and loads the code, but launches nothing.
            kernel.compile_variant(variant)[1, 1, 1]

    def _compile_in_pauses(self, variants: Set[Variant]) -> None:
        """Python waits for this thread as it exits, since one killed inside LLVM could crash it."""
        waiting = list(variants)
        while waiting and threading.main_thread().is_alive():
            if self._is_pausing():
                self.compile({waiting.pop()})
            else:
                time.sleep(0.1)


@cache
def compiler_for(where: torch.device) -> Compiler:
    """One for each card, because Triton keeps what it has compiled for the whole process."""
    return Compiler(where)
