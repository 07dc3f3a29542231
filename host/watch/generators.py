"""The global random number generators: torch's on each device, numpy's and Python's."""

import array
import base64
import json
import random
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch

States = dict[str, bytes]


class _Generator(NamedTuple):
    get: Callable[[], bytes]
    set: Callable[[bytes], None]


class Generators:
    def __init__(self) -> None:
        # Taken now, before Encore wraps them to hear of calls by nodes.
        self._set_numpy, self._set_python = np.random.set_state, random.setstate
        self._all = {
            "torch cpu": _of_torch(torch.default_generator),
            "numpy": _Generator(_numpy_state, self._restore_numpy),
            "python": _Generator(_python_state, self._restore_python),
        }

    def add_device(self, device: torch.device) -> None:
        """The host has initialised its device by now, so the device's generators exist."""
        if device.type == "mps":
            found: Iterable[Any] = [torch.mps._get_default_mps_generator()]
        else:
            found = getattr(getattr(torch, device.type, None), "default_generators", ())
        for index, generator in enumerate(found):
            self._all[f"torch {device.type}:{index}"] = _of_torch(generator)

    def read(self, family: str = "") -> States:
        return {name: it.get() for name, it in self._all.items() if name.startswith(family)}

    def write(self, states: Mapping[str, bytes]) -> None:
        for name, state in states.items():
            self._all[name].set(state)

    def _restore_numpy(self, state: bytes) -> None:
        rest, _, words = state.partition(b"\n")
        position, has_gauss, gauss = json.loads(rest)
        self._set_numpy(("MT19937", np.frombuffer(words, np.uint32), position, has_gauss, gauss))

    def _restore_python(self, state: bytes) -> None:
        rest, _, words = state.partition(b"\n")
        self._set_python((3, tuple(array.array("I", words)), json.loads(rest)))


def _of_torch(generator: torch.Generator) -> _Generator:
    def restore(state: bytes) -> None:
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))

    return _Generator(lambda: generator.get_state().numpy().tobytes(), restore)


def _numpy_state() -> bytes:
    state: Any = np.random.get_state()
    return b"[%d, %d, %r]\n%b" % (*state[2:], state[1].tobytes())


def _python_state() -> bytes:
    _, words, gauss = random.getstate()
    return b"%b\n%b" % (b"null" if gauss is None else b"%r" % gauss, bytes(array.array("I", words)))


def pack_state(state: bytes) -> str:
    return base64.b64encode(zlib.compress(state)).decode()


def unpack_state(text: str) -> bytes:
    return zlib.decompressobj().decompress(base64.b64decode(text), 100_000)


@dataclass
class Draws:
    """What one node did with the generators."""

    generators: Generators
    before: States
    seeded: set[str] = field(default_factory=set)
    drew: set[str] = field(default_factory=set)  # from these it drew without seeding them first
    # From these it drew numbers that are thrown away: for layers that then get a file's weights,
    # or from a range of no width.
    for_weights: set[str] = field(default_factory=set)
    in_vain: set[str] = field(default_factory=set)
    _excused: States = field(default_factory=dict)

    def check(self, family: str = "") -> States:
        now = self.generators.read(family)
        self.drew |= self._moved(now)
        return now

    def excuse(self, into: set[str]) -> None:
        """Call `check` before the draws that do not count, and this after them."""
        now = self.generators.read("torch")
        into |= self._moved(now)
        self._excused |= now

    def _moved(self, now: States) -> set[str]:
        last = self.before | self._excused
        return {name for name in now if name not in self.seeded and now[name] != last[name]}

    def seed(self, family: str) -> None:
        self.seeded.update(self.check(family))

    def overwrite(self, family: str) -> None:
        """The node is about to put a state back, which would hide its draws and undo its seed."""
        self.seeded.difference_update(self.check(family))

    def read_seed(self, family: str) -> None:
        self.drew |= {n for n in self.before if n.startswith(family) and n not in self.seeded}
