"""Answering a repeated command from its files' digests, without decoding or importing torch."""

import dataclasses
import importlib.metadata
from pathlib import Path

from ..cache_backend.keys import Key, digest_json
from ..cache_backend.store import Hit, Store
from ..upscaler.cached.names import Names
from ..upscaler.cached.outcome import Outcome
from ..upscaler.cached.to_files import FileProduct
from ..upscaler.files.formats import Profile
from ..upscaler.options import REVISION, Options
from ..upscaler.pixels import Shape

# They turn the files into pixels and weights, and so decide which key a pair of files leads to.
_READERS = ("spandrel", "pyvips", "pillow")


class Shortcuts:
    def __init__(self, store: Store, options: Options, profile: Profile, device: str) -> None:
        self._store = store
        self._profile = profile
        self._usable = options.cache == "use" and not store.settings.audit
        self._request = [
            dataclasses.asdict(dataclasses.replace(options, cache="use")),
            profile.key_parts(),
            device,
            REVISION,
            [importlib.metadata.version(name) for name in _READERS],
        ]

    def deliver(self, digests: tuple[str, str], names: Names, path: Path) -> Outcome | None:
        known = self._store.notes.recall(self._note(digests)) if self._usable else None
        if known is None:
            return None
        key, shape = Key(FileProduct.kind, known["parts"]), tuple(known["shape"])
        if self._store.peek(key.digest) is None:
            return None
        product = FileProduct(shape, self._profile, [path], {})
        found = self._store.fetch(names.subject(key, 1), product.restore)
        return Outcome.of_hit(key.digest, found) if isinstance(found, Hit) else None

    def record(self, digests: tuple[str, str], key: Key, shape: Shape) -> None:
        self._store.notes.remember(self._note(digests), {"parts": dict(key.parts), "shape": shape})

    def _note(self, digests: tuple[str, str]) -> str:
        return digest_json(["command", digests, self._request])
