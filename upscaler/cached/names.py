"""What a job's image and model are called. Names label entries; no key depends on them."""

from dataclasses import dataclass

from ...cache_backend.entries import Source, Subject
from ...cache_backend.keys import Key


@dataclass(frozen=True)
class Names:
    image: str = ""
    model: str = ""

    def subject(self, key: Key, frames: int) -> Subject:
        sources = tuple(
            Source(role, name.encode(errors="replace").decode(), key.parts[role])
            for role, name in (("image", self.image), ("model", self.model))
            if name
        )
        files = (source.name.replace("\\", "/").rpartition("/")[2] for source in sources)
        size = key.parts["size"] if frames == 1 else f"{frames} images of {key.parts['size']}"
        return Subject(
            key, ", ".join(filter(None, (*files, size, key.parts.get("format")))), sources
        )
