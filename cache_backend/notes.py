"""Notes: small facts that were costly to find out, such as a file's digest."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .local import index
from .local.disk import Disk

if TYPE_CHECKING:
    from .remote.tier import RemoteTier


class Notes:
    def __init__(self, disk: Disk, on_change: Callable[[], None]) -> None:
        self.remote: RemoteTier | None = None
        self._disk = disk
        self._on_change = on_change

    def recall(self, key: str, *, touch: bool = True) -> Any:
        """None if there is no such note. Notes expire by their last use, which `touch` renews."""
        value = self._disk.tally.unwritten_note(key) or self._disk.query(index.find_note, key)
        if value is not None and touch:
            self.remember(key, value)
        return value

    def remember(self, key: str, value: object, *, shared: bool = False) -> None:
        if shared and self.remote is not None:
            self.remote.publish_note(key, value)
        self._disk.tally.note(key, value)
        self._on_change()

    def gather(self, keys: Sequence[str], is_sound: Callable[[Any], bool]) -> None:
        """Bring from the remote, all at once, those of these notes that are not here."""
        if self.remote is not None:
            absent = [key for key in keys if self.recall(key, touch=False) is None]
            for key, value in self.remote.notes(absent).items():
                if is_sound(value):
                    self.remember(key, value)
