"""Encore: never compute the same thing twice, and never return a wrong result."""

from typing import Any

WEB_DIRECTORY = "web"


def comfy_entrypoint() -> Any:
    """ComfyUI calls this. Until it does, nothing of the host or of torch is imported."""
    from .nodes.extension import EncoreExtension

    return EncoreExtension()
