"""Which values a change in place concerns: all that an input holds, or only some of them.

A guider holds a model and two conditionings. If a sampler only sets one of the guider's own
attributes, those three are as good as before.
"""

import dataclasses
from collections.abc import Mapping
from functools import cached_property

import torch

from ..watch.objects import Change, Changes
from .codec import CONTAINERS
from .lineage import Guard
from .request import Request
from .watching import Watch


class Marking:
    """`moved_a_pack`: a changed object may also be in a pack's globals, and outlive its node."""

    def __init__(self, request: Request, watch: Watch, *, moved_a_pack: bool) -> None:
        self._origins, self._watch, self._moved_a_pack = request.origins, watch, moved_a_pack
        self.worn: set[Guard] = set()
        self.changes: dict[tuple[str, Guard], Changes] = {}
        for input in watch.changes.keys() & self._origins.keys():
            self._spread(input, watch.changes[input])

    def is_setting(self, input: str, change: Change) -> bool:
        """Whether the new value is one that a patch node made, and so not made from the old one."""
        return id(change.value) in self._origins[input].parts

    def _spread(self, input: str, changes: Changes) -> None:
        guards = self._origins[input].guards
        for guard in guards:
            self.changes[input, guard] = Changes({}, changes.rewritten)
        for path, change in changes.changed.items():
            if self.is_setting(input, change):
                change = dataclasses.replace(change, accumulates=False)
            if (maker := self._maker_of(input, change.holder)) is not None:
                self.worn.add(maker)
                concerned = [maker]
            else:
                may_be_data = change.holder is None or isinstance(change.holder, CONTAINERS)
                concerned = [guard for guard in guards if may_be_data or not guard.is_data]
            for guard in concerned:
                self.changes[input, guard].changed[path] = change

    def _maker_of(self, input: str, holder: object) -> Guard | None:
        part = self._origins[input].parts.get(id(holder))
        if part is None or self._moved_a_pack or id(holder) in self._in_networks:
            return None
        return part[1]

    @cached_property
    def _in_networks(self) -> Mapping[int, object]:
        """What a network holds stays with it, whichever node made it."""
        networks = [it for it in self._watch.reached.values() if isinstance(it, torch.nn.Module)]
        return self._watch.reach(networks, is_deep=True)
