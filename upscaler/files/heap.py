"""Giving freed memory back to the system."""

import ctypes
import sys

import psutil


class Heap:
    """glibc keeps what is freed in the middle of its heap until asked, and tensors fragment it."""

    def __init__(self, slack: int) -> None:
        self._trim = sys.platform == "linux" and getattr(ctypes.CDLL(None), "malloc_trim", None)
        self._process = psutil.Process()
        self._slack = slack
        self._limit = self._process.memory_info().rss + slack

    def trim_if_grown(self) -> None:
        if self._trim and self._process.memory_info().rss > self._limit:
            self._trim(0)
            self._limit = self._process.memory_info().rss + self._slack
