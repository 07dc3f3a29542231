"""The installed libraries, and which of them a piece of code can reach by importing."""

import importlib.metadata
import re
import sys
from collections.abc import Iterable
from pathlib import Path

# They serve the page and the manager, and compute nothing.
_HARMLESS = ("comfyui_frontend", "comfyui_workflow", "comfyui_embedded", "comfyui_manager")
_TOP_FOLDER = re.compile(r"^([A-Za-z_]\w*)(?:/|\.py,|\.[\w.-]*(?:so|pyd),)", re.MULTILINE)
_REQUIREMENT = re.compile(r"^Requires-Dist: *([\w.-]+)(?!.*\bextra\b)", re.MULTILINE)


class Libraries:
    """Read once, at start-up: what is installed later is not what this process has loaded."""

    def __init__(self) -> None:
        self._versions: dict[str, str] = {}
        self._requires: dict[str, list[str]] = {}
        self._providers: dict[str, set[str]] = {}
        for folder in dict.fromkeys(sys.path):
            for info in sorted(Path(folder).glob("*.dist-info")):
                self._add(info)

    def behind(self, modules: Iterable[str]) -> dict[str, str]:
        """The version of each library that provides one of these modules, or that those require.

        A module that is missing adds nothing, so installing it changes the answer.
        """
        found: dict[str, str] = {}
        waiting = [name for module in modules for name in self._providers.get(module, ())]
        while waiting:
            name = waiting.pop()
            if name not in found and name in self._versions and not _is_harmless(name):
                found[name] = self._versions[name]
                waiting += self._requires[name]
        return found

    def _add(self, info: Path) -> None:
        name, _, version = info.stem.partition("-")
        if (name := _normal(name)) in self._versions:  # an earlier folder on the path hides it
            return
        # The standard library's own parsers take seconds over a few hundred libraries.
        read = importlib.metadata.PathDistribution(info).read_text
        self._versions[name] = version
        self._requires[name] = list(map(_normal, _REQUIREMENT.findall(read("METADATA") or "")))
        listed = (read("top_level.txt") or "").split()
        for module in listed or set(_TOP_FOLDER.findall(read("RECORD") or "")):
            self._providers.setdefault(module, set()).add(name)


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def _is_harmless(name: str) -> bool:
    return name == "pip" or name.startswith(_HARMLESS)
