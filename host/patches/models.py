"""Patches around the host's loading of models, and its ways out when memory runs short."""

import folder_paths

from ...cache_backend.file_digests import FileState
from ...cache_backend.keys import digest_json
from .. import internals
from ..watch.tracer import Tracer
from .patch import Around, Patch

_LOADING = ("load_models_gpu", "free_memory", "unload_all_models")


def patches(tracer: Tracer) -> list[Patch]:
    def around_loading() -> Around:
        seen = tracer.current
        if seen is not None and seen.snapshot is not None:
            with tracer.deaf():
                seen.snapshot.pause()
            try:
                yield
            finally:
                with tracer.deaf():
                    seen.snapshot.resume()

    def ran_short() -> None:
        tracer.hazard("short_of_memory", is_certain=True)

    fallback = "A node that survives a lack of memory has taken another way, with other bits."
    listening = tracer.is_listening
    return [
        *(
            Patch(
                f"comfy.model_management:{name}",
                (),
                around_loading,
                why="What the host does to a model as it loads it is not the node's doing.",
                is_active=listening,
            )
            for name in _LOADING
        ),
        Patch("torch:OutOfMemoryError.__init__", (), ran_short, fallback, is_active=listening),
        Patch("comfy.model_management:raise_non_oom", (), ran_short, fallback, is_active=listening),
    ]


def watch_upscale_model_files() -> None:
    """Give Load Upscale Model a fingerprint, since it keeps the old weights of a replaced file.

    Where the loader is not of the kind that takes one, the new file is noticed after a restart.
    """

    def fingerprint(cls: type, /, model_name: str | None = None, **_: object) -> str:
        try:
            path = model_name and folder_paths.get_full_path("upscale_models", model_name)
            return digest_json(FileState.of(path)) if path else ""  # no path: the name is a link
        except OSError:
            return ""

    loader = internals.node_classes().get("UpscaleModelLoader")
    if hasattr(loader, "fingerprint_inputs") and "fingerprint_inputs" not in vars(loader):
        loader.fingerprint_inputs = classmethod(fingerprint)  # type: ignore[union-attr]
