"""Audits: computing a restored result again, to find out whether the store was right."""

from collections.abc import Callable
from typing import Any

from .entries import DamagedError
from .store import Hit, Store


def audit(store: Store, hit: Hit[Any], agrees: Callable[[], bool]) -> bool | None:
    """Counts the verdict of `agrees`, which compares the hit with a fresh result, and returns it.

    An audited hit has saved no time, since the result was computed after all. If the stored copy
    turns out to be damaged there is nothing to compare, and the verdict is None.
    """
    try:
        is_right = agrees()
    except DamagedError:
        return None
    store.count(audited=1, wrong_results=not is_right, saved_seconds=-hit.saved_seconds)
    return is_right
