"""Patches that tell the tracer of reads which Python's audit hook misses, or sees only in part."""

import importlib.abc
import importlib.machinery
import os
import pathlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..watch.reads import Read
from ..watch.tracer import Tracer
from .patch import Around, Patch, replace_copies

# Native code that opens a file, and the name of the argument that says which.
_NATIVE_READERS = {
    "safetensors:safe_open": "filename",
    "cv2:imread": "filename",
    "cv2:VideoCapture": "filename?",
    "onnxruntime:InferenceSession.__init__": "self path_or_bytes",
    "PIL.ImageFont:FreeTypeFont.__init__": "self font",
    "soundfile:SoundFile.__init__": "self file",
}
_UNSEEN = "A file that is read this way counts only if an input names it, or the node looks for it."
_LOOKS = ("os:stat", "os:lstat", "os:access")
# From Python 3.12 on Windows these are native, and do not go through `os.stat`.
_WINDOWS_LOOKS = ("os.path:exists", "os.path:isfile", "os.path:isdir", "os.path:lexists")


def patches(tracer: Tracer) -> list[Patch]:
    def patch(
        target: str, parameters: str, hook: Callable[..., Any], why: str, **more: Any
    ) -> Patch:
        return Patch(
            target, tuple(parameters.split()), hook, why, is_active=tracer.is_listening, **more
        )

    def resolver(target: str, parameters: str, read: Callable[..., Read]) -> Patch:
        def hook(*given: Any) -> Around:
            tracer.resolve(read(*given))
            with tracer.deaf():
                yield

        why = "To key a file by its name, so that other workers share it and a shadow is noticed."
        return patch(target, parameters, hook, why)

    def opens(*given: Any) -> None:
        tracer.file("path", given[-1])

    def looks(path: Any) -> None:
        tracer.file("status", path)

    def opens_media(file: Any, mode: Any) -> None:
        tracer.write(file) if mode == "w" else opens(file)

    optional = {"if_missing": _UNSEEN, "accepts_other_names": True}
    looking = (*_LOOKS, *(_WINDOWS_LOOKS if sys.platform == "win32" else ()))
    return [
        resolver(
            "folder_paths:get_full_path",
            "folder_name filename",
            lambda folder, name: Read("model", str(name), folder),
        ),
        resolver(
            "folder_paths:get_filename_list", "folder_name", lambda it: Read("listing", "", it)
        ),
        resolver(
            "folder_paths:get_annotated_filepath",
            "name default_dir?",
            lambda name, folder: Read("input", name, folder or ""),
        ),
        resolver("folder_paths:exists_annotated_filepath", "name", lambda it: Read("input", it)),
        resolver("comfy.sd1_clip:load_embed", "embedding_name", Read.of_embedding),
        patch("comfy.utils:load_torch_file", "ckpt", opens, "It may map the file natively."),
        patch("av:open", "file mode?", opens_media, "Load Image reads through it.", **optional),
        *(
            patch(target, names, opens, "It opens files natively.", **optional)
            for target, names in _NATIVE_READERS.items()
        ),
        *(
            patch(target, "path?", looks, "A file's absence can matter.", accepts_other_names=True)
            for target in looking
        ),
        Patch(
            "os:_Environ.__getitem__",
            ("self", "key"),
            lambda _, name: tracer.variable(name),
            "To see which environment variables a node reads.",
            is_active=lambda: not torch.compiler.is_compiling() and tracer.is_listening(),
        ),
    ]


def follow_imports(installed: Sequence[Patch]) -> None:
    """Patch a library that is not loaded yet as soon as it is, and keep `os` telling the truth."""
    for able in (
        os.supports_fd,
        os.supports_dir_fd,
        os.supports_follow_symlinks,
        os.supports_effective_ids,
    ):
        able.update([it.wrapper for it in installed if it.target in _LOOKS and it.original in able])
    if accessor := getattr(pathlib, "_NormalAccessor", None):  # Python 3.10 keeps a copy there
        accessor.stat = os.stat
    sys.meta_path.insert(0, _AfterImport([it for it in installed if it.module not in sys.modules]))


class _AfterImport(importlib.abc.MetaPathFinder):
    def __init__(self, waiting: list[Patch]) -> None:
        self._waiting = waiting

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        due = [patch for patch in self._waiting if patch.module == name]
        spec = importlib.machinery.PathFinder.find_spec(name, path) if due else None
        if spec is None or type(loader := spec.loader) is not importlib.machinery.SourceFileLoader:
            return None
        execute = loader.exec_module

        def execute_and_patch(module: Any) -> None:
            execute(module)
            replace_copies([patch for patch in due if patch.install()], [vars(module)])

        loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec
