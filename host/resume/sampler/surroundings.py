"""What a call of the network could depend on, and whether it has changed any of that."""

import enum
import itertools
import sys
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from comfy.patcher_extension import WrappersMP

from ....cache_backend.keys import digest, digest_json
from ...persist.execution import Execution
from ...watch.describe import SCALARS, describe, fingerprint, is_readable
from ...watch.objects import Snapshot
from ...watch.owners import Home
from ...watch.pack_state import tokens_of
from .reach import UnwatchableError, reach
from .record import file_stamps

_SCHEDULE = "sample_sigmas"
_OF_ANY_MODULE = frozenset(vars(torch.nn.Module()))
_OUTSIDE_THE_CALL = (
    *(WrappersMP.OUTER_SAMPLE, WrappersMP.PREPARE_SAMPLING, WrappersMP.SAMPLER_SAMPLE),
    *(WrappersMP.PREDICT_NOISE, WrappersMP.CALC_COND_BATCH, WrappersMP.APPLY_MODEL),
)


@dataclass(frozen=True)
class Call:
    """One call of the host's `apply_model`, as an APPLY_MODEL wrapper gets it."""

    executor: Any
    given: tuple[Any, ...]
    named: Mapping[str, Any]

    def run(self) -> Any:
        return self.executor(*self.given, **self.named)

    @property
    def network(self) -> Any:
        network = self.executor.class_obj.diffusion_model
        return getattr(network, "_orig_mod", network)  # inside the wrapper of torch.compile

    @property
    def control(self) -> dict[str, list[Any]]:
        """What ControlNets have made for this call. A U-Net takes items off the lists' ends."""
        control = self.given[4] if isinstance(self.given[4], dict) else {}
        return {name: it for name, it in control.items() if isinstance(it, list)}


class Surroundings:
    """The arguments of a call, the patches inside it, the packs' state and the node's reads."""

    def __init__(self, execution: Execution, guider: Any) -> None:
        self._request, self._seen, self._guider = execution.request, execution.watch.seen, guider
        self._services = services = self._request.context.services
        packs = self._request.packs.union(services.environment.patchers)
        self._packs = {pack: services.state.fork(pack) for pack in packs}
        leftovers = self._request.leftover_overrides.items()
        self._settings = {"/".join(name): override.token for name, override in leftovers}
        self._networks: dict[int, Snapshot] = {}
        self._texts: dict[str, str] = {}

    def before(self, call: Call) -> str:
        """A digest of all of it, which is the same in any process."""
        self._packs_changed()
        self._texts, networks, has_patches = self._survey(call)
        # Looking into every layer takes milliseconds, and only a pack's code keeps state there.
        for network in networks if self._request.packs else ():
            if id(network) not in self._networks:
                names = self._services.environment.hosts_names
                snapshot = Snapshot({"": [network]}, self._services.owners, names, is_deep=True)
                self._networks[id(network)] = snapshot
        schedule = None
        if has_patches or self._sees_schedule(call):
            schedule = _text(call.given[5].get(_SCHEDULE))
        latent = fingerprint(call.given[0], in_full=True).decode()
        control = {path: _text(it) for path, it in reach(call.given[4], self._services.owners)}
        return digest_json([latent, control, schedule, self._texts, self._settings])

    def have_changed(self, call: Call) -> bool:
        """Since `before`. For a network, since it was first seen."""
        in_networks = any(snapshot.compare() for snapshot in self._networks.values())
        return self._packs_changed() or in_networks or self._survey(call)[0] != self._texts

    def _survey(self, call: Call) -> tuple[dict[str, str], list[torch.nn.Module], bool]:
        options = {name: it for name, it in call.given[5].items() if name != _SCHEDULE}
        wrappers = options.get("wrappers", {}).items()
        options["wrappers"] = {kind: it for kind, it in wrappers if kind not in _OUTSIDE_THE_CALL}
        executor, seen = call.executor, self._seen
        root = {
            "arguments": (*call.given[:4], options, *call.given[6:], dict(call.named)),
            "inner wrappers": executor.wrappers[executor.idx + 1 :],
            "object patches": getattr(executor.class_obj.current_patcher, "object_patches", None),
        }
        texts, networks, has_patches = {}, [executor.class_obj], False
        for path, value in reach(root, self._services.owners):
            texts[path] = _text(value)
            if isinstance(value, torch.nn.Module):
                networks.append(value)
            elif callable(value):
                has_patches = True
        # One of the host's own networks, HiDream O1, keeps a cache that changes its last bits.
        usual = self._services.environment.hosts_names
        own = vars(call.network).items()
        kept = {name: it for name, it in own if name not in _OF_ANY_MODULE and name not in usual}
        texts |= {f"network{path}": _text(it) for path, it in reach(kept, self._services.owners)}
        noted = (
            sorted(seen.draws.seeded),
            sorted(seen.written),
            list(seen.hazards),
            len(seen.places),
        )
        texts["node"] = digest_json([file_stamps(seen.reads), *noted])
        return texts, networks, has_patches

    def _packs_changed(self) -> bool:
        has_changed = False
        for pack, state in self._packs.items():
            difference = state.difference()
            has_changed |= bool(difference.plain) or difference.has_memo or difference.rolled_dice
            for name, (_, new) in difference.plain.items():
                self._settings[f"{pack.name}/{name}"] = digest_json(describe(new))
        return has_changed

    def _sees_schedule(self, call: Call) -> bool:
        """Whether the network could work differently if the sampler stopped at another step."""
        if self._request.packs or self._guider.model_options.get("registered_hooks"):
            return True
        files = [file for it in self._services.environment.patchers.values() for file in it]
        for kind in type(call.network).__mro__:
            if self._services.owners.of_type(kind) is Home.HOST:
                files.append(str(sys.modules[kind.__module__].__file__))
        return any(map(_names_the_schedule, files))


@cache
def _names_the_schedule(source: str) -> bool:
    return _SCHEDULE.encode() in Path(source).read_bytes()


def _text(value: Any) -> str:
    """Of the value itself. What it holds has texts of its own."""
    if type(value) in SCALARS or isinstance(value, enum.Enum | itertools.count | np.generic):
        return repr(value)
    if isinstance(value, torch.Tensor):
        bits = fingerprint(value, in_full=False) if is_readable(value) else b""
        return f"{value.dtype}{list(value.shape)}{bits.decode()}"
    if isinstance(value, np.ndarray | bytearray):
        return digest(np.asarray(value).tobytes())
    if isinstance(value, set | frozenset):
        return f"{len(value)}{describe(value)}"
    if isinstance(value, types.FunctionType):
        return value.__qualname__
    if isinstance(value, dict | list | tuple):
        return type(value).__name__
    if isinstance(value, Iterator):
        raise UnwatchableError
    tokens: dict[str, Any] = {}
    tokens_of({"": value}, "", tokens)
    kind, state = tokens["."]
    return f"{type(value).__name__}{state if kind == 'dice' else ''}"
