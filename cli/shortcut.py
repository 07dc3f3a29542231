"""Answering a repeated command from its files' digests, without decoding or importing torch."""

import dataclasses
import importlib.metadata
from collections.abc import Callable

from ..cache_backend.keys import Key, digest_json
from ..cache_backend.store import Hit, Store
from ..upscaler.cached.names import Names
from ..upscaler.cached.outcome import Outcome
from ..upscaler.cached.to_files import FileProduct
from ..upscaler.files.formats import FileOptions
from ..upscaler.options import REVISION, Options
from ..upscaler.pixels import Shape

Digests = tuple[str, str]  # of the image file and of the model file

# A note leads from a pair of files straight to a result, so it is only as right as the code that
# turned those files into pixels and weights. Raise this whenever a file would be read differently.
READER_REVISION = 2
_LIBRARIES = (
    "spandrel",
    "spandrel_extra_arches",
    "pillow",
    "av",
    "pillow-heif",
    "pillow-jxl-plugin",
)


class Shortcuts:
    def __init__(
        self, store: Store, options: Options, file_options: FileOptions, device: str
    ) -> None:
        self._store = store
        self._usable = options.cache == "use" and not store.settings.audit
        self._request = digest_json(
            [
                dataclasses.asdict(dataclasses.replace(options, cache="use")),
                file_options.key_parts(),
                device,
                REVISION,
                READER_REVISION,
                [_version(name) for name in _LIBRARIES],
            ]
        )

    def deliver(
        self, digests: Digests, names: Names, product_for: Callable[[Shape], FileProduct]
    ) -> Outcome | None:
        if not self._usable:
            return None
        with self._store.request():
            known = self._store.notes.recall(self._note(digests))
            if known is None:
                return None
            key = Key(FileProduct.kind, known["parts"])
            if self._store.peek(key.digest) is None:
                return None
            found = self._store.fetch(
                names.subject(key, 1), product_for(tuple(known["shape"])).restore
            )
        return Outcome.of_hit(key.digest, found) if isinstance(found, Hit) else None

    def record(self, digests: Digests, key: Key, shape: Shape) -> None:
        self._store.notes.remember(self._note(digests), {"parts": dict(key.parts), "shape": shape})

    def _note(self, digests: Digests) -> str:
        return digest_json(["command", digests, self._request])


def _version(library: str) -> str | None:
    try:
        return importlib.metadata.version(library)
    except importlib.metadata.PackageNotFoundError:
        return None
