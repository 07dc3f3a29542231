"""Where the command finds its settings and, by default, its store."""

import argparse
import os
from pathlib import Path

import platformdirs

from ..cache_backend import settings
from ..cache_backend.store import Store


def home() -> Path:
    """ComfyUI's own folder for Encore when the pack sits in one, so that both share a store."""
    pack = Path(os.path.abspath(__file__)).parents[1]  # links stay unresolved, as in ComfyUI
    if pack.parent.name == "custom_nodes":
        return pack.parents[1] / "user" / "__cache" / "encore"
    return platformdirs.user_cache_path("encore", appauthor=False)


def flags(args: argparse.Namespace) -> dict[str, str]:
    return {name: getattr(args, name) for name in settings.DEFINITIONS if hasattr(args, name)}


def open_store(args: argparse.Namespace) -> Store:
    return Store(settings.load(home(), flags(args)))
