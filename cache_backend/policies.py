"""Which hot blobs leave memory. One policy for each of the host's cache flags."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

_AGE_WEIGHT = 1.3
_OLDEST_AGE = 200  # the weight overflows a float at about 2,700 prompts
_HYSTERESIS = 1.1


class Usage(NamedTuple):
    age: int  # prompts since the last use; 0 is the current one
    size: int


@dataclass(frozen=True)
class Policy:
    mode: Literal["none", "classic", "lru", "ram"] = "none"
    count: int = 0  # lru: how many values to keep
    headroom: int = 2**30  # under every mode, this much RAM is left for others

    def victims(self, hot: Mapping[str, Usage], free: int, room: float) -> list[str]:
        """The blobs to drop, given the free RAM and the bytes that the tier may hold."""
        dropped = self._unwanted(hot)
        freed = sum(hot[name].size for name in dropped)
        needed = sum(usage.size for usage in hot.values()) - room
        if free < self.headroom:
            needed = max(needed, self.headroom * _HYSTERESIS - free)
        for name in sorted(hot.keys() - dropped, key=lambda name: -_weight(hot[name])):
            if freed >= needed:
                break
            dropped.append(name)
            freed += hot[name].size
        return dropped

    def _unwanted(self, hot: Mapping[str, Usage]) -> list[str]:
        if self.mode == "none":
            return list(hot)
        if self.mode == "ram" or (self.mode == "lru" and len(hot) <= self.count):
            return []
        # A prompt's blobs are dropped together, and those of the current prompt are never dropped.
        first_dropped = 1
        if self.mode == "lru":
            first_dropped = max(1, sorted(usage.age for usage in hot.values())[self.count])
        return [name for name, usage in hot.items() if usage.age >= first_dropped]


def _weight(usage: Usage) -> float:
    return _AGE_WEIGHT ** min(usage.age, _OLDEST_AGE) * usage.size
