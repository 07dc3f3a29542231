"""The global random number generators: torch's on each device, numpy's and Python's."""

import array
import base64
import ctypes
import json
import random
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from ...cache_backend.keys import digest

States = dict[str, bytes]

_CPU = "torch cpu"
_DICE = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
_EDGE_VALUES = 4


class _Generator(NamedTuple):
    get: Callable[[], bytes]
    set: Callable[[bytes], None]


class Generators:
    def __init__(self) -> None:
        # Taken now, before Encore wraps them to hear of calls by nodes.
        self._set_numpy, self._set_python = np.random.set_state, random.setstate
        self._numpy = _NumpyState()
        self._all = {
            _CPU: _of_torch(torch.default_generator),
            "numpy": _Generator(self._numpy, self._restore_numpy),
            "python": _Generator(_PythonState(), self._restore_python),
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
        self._numpy.forget()
        self._set_numpy(("MT19937", np.frombuffer(words, np.uint32), position, has_gauss, gauss))

    def _restore_python(self, state: bytes) -> None:
        rest, _, words = state.partition(b"\n")
        self._set_python((3, tuple(array.array("I", words)), json.loads(rest)))


def _of_torch(generator: torch.Generator) -> _Generator:
    def restore(state: bytes) -> None:
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))

    return _Generator(lambda: generator.get_state().numpy().tobytes(), restore)


class _NumpyState:
    """numpy is slow to tell its state, so that is asked for only if the raw words have changed."""

    _RAW_BYTES = 625 * 4  # the Mersenne Twister's words, and its position

    def __init__(self) -> None:
        self._raw: bytes | None = None
        self._state = b""

    def forget(self) -> None:
        self._raw = None

    def __call__(self) -> bytes:
        bits: Any = np.random.get_bit_generator()  # type: ignore[attr-defined]
        is_usual = type(bits) is np.random.MT19937
        raw = ctypes.string_at(bits.ctypes.state_address, self._RAW_BYTES) if is_usual else None
        if raw is None or raw != self._raw:
            state: Any = np.random.get_state()
            self._state = b"[%d, %d, %r]\n%b" % (*state[2:], state[1].tobytes())
            self._raw = None if state[3] else raw  # using a spare normal number moves no word
        return self._state


class _PythonState:
    def __init__(self) -> None:
        self._raw: object = None
        self._state = b""

    def __call__(self) -> bytes:
        if (raw := random.getstate()) != self._raw:
            self._raw, words = raw, bytes(array.array("I", raw[1]))
            self._state = b"%b\n%b" % (json.dumps(raw[2]).encode(), words)
        return self._state


def is_dice(value: object) -> bool:
    """Whether it is a generator object whose state can be read."""
    return isinstance(value, _DICE) and not isinstance(value, random.SystemRandom)


def is_global(dice: object) -> bool:
    found = (torch.default_generator, vars(random)["_inst"], vars(np.random.mtrand)["_rand"])
    return any(dice is it for it in found)


def dice_state(dice: Any) -> str:
    if isinstance(dice, random.Random):
        return f"{hash(dice.getstate()[1])} {dice.getstate()[2]}"
    if isinstance(dice, torch.Generator):
        return digest(dice.get_state().numpy())
    state = dice.bit_generator.state if isinstance(dice, np.random.Generator) else dice.get_state()
    return repr(state)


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
    random_weights: int = 0  # how many of those layers' tensors have not been overwritten
    left_random: int = 0  # how many of these a network kept as it was given its stored weights
    _weights: WeakIdKeyDictionary = field(default_factory=WeakIdKeyDictionary)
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

    def initialised(self, weight: torch.Tensor) -> None:
        """In place of `excuse`, after the draws for a layer's first values."""
        self.excuse(self.for_weights)
        if not weight.is_meta and weight not in self._weights:
            self._weights[weight] = False
            self.random_weights += 1

    def registered(self, weight: torch.Tensor) -> None:
        """Excuses the draws since the last look, if they are just those of `randn` for a weight."""
        now = self.generators.read(_CPU)
        if self._moved(now) - self.drew and weight.is_cpu and weight.is_floating_point():
            twin = _of_torch(generator := torch.Generator())
            twin.set(self._excused.get(_CPU, self.before[_CPU]))
            torch.randn(weight.shape, dtype=weight.dtype, generator=generator)
            if twin.get() == now[_CPU]:
                self._excused |= now
                self.for_weights.add(_CPU)
                self.check("torch")
                self.initialised(weight)

    def is_random(self, weight: torch.Tensor) -> bool:
        return weight in self._weights

    def copied(self, weight: torch.Tensor, copy: torch.Tensor) -> None:
        if weight in self._weights and copy not in self._weights:
            self._weights[copy] = False
            self.random_weights += 1

    def loaded(self, weight: torch.Tensor, *, is_replaced: bool) -> None:
        """Stored weights have gone into the network that holds this random one."""
        self.left_random += (not is_replaced) - self._weights[weight]
        self._weights[weight] = True
        if is_replaced:
            del self._weights[weight]
            self.random_weights -= 1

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


def replaces(new: object, old: torch.Tensor) -> bool:
    """False if a row keeps its first or last values, as when weights are merged or padded."""
    if not isinstance(new, torch.Tensor) or new.numel() != old.numel():
        return False
    if not old.numel():
        return True
    rows = len(old) if old.ndim > 1 else 1
    ours, theirs = old.detach().reshape(rows, -1), new.detach().reshape(rows, -1)
    edges = (slice(_EDGE_VALUES), slice(-_EDGE_VALUES, None))
    return not any((theirs[:, it].to(ours) == ours[:, it]).all(1).any() for it in edges)
