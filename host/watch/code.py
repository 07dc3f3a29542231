"""The source of the host or of a pack: its digest, and what it names of the world outside."""

import os
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...cache_backend.keys import digest, digest_json

_NOT_CODE = ("node_modules", "__pycache__", "site-packages")
_COMPILED = (".so", ".pyd", ".dll", ".dylib")
_MOST_DATA_FILES = 20_000
# Each pattern starts with a literal, which keeps the search quick.
_IMPORTED = re.compile(rb"\n[ \t]*(?:from (\w+)|import ([\w., ]+))")
_IMPORTED_BY_NAME = re.compile(rb"(?:import_module|find_spec|__import__)\(\s*['\"](\w+)")
_VARIABLE = re.compile(rb"env(?:iron(?:\.get\(|\[)|\()\s*['\"](\w+)")
_NODE_LOOKUP = re.compile(rb"NODE_CLASS_MAPPINGS(?:\[|\.get\()\s*['\"]([^'\"\n]+)")
_GLOBALS = re.compile(rb"global ([\w, ]+)\r?\n")


@dataclass
class Code:
    digest: str = ""
    imports: set[str] = field(default_factory=set)  # top-level modules, whether present or not
    variables: set[str] = field(default_factory=set)  # of the environment
    nodes: set[str] = field(default_factory=set)  # classes that it looks up in the host's table
    globals: set[str] = field(default_factory=set)  # names that its own functions assign
    data_files: dict[str, list[str]] = field(default_factory=dict)  # paths by file name


def read_code(roots: Iterable[Path], started: float) -> Code:
    """Code that changed after `started` may not be the code that runs, so it matches nothing."""
    code, parts = Code(), []
    for root in roots:
        for path in _files(root):
            if not path.endswith((".py", *_COMPILED)):
                if len(code.data_files) < _MOST_DATA_FILES:
                    code.data_files.setdefault(os.path.basename(path), []).append(path)
                continue
            try:
                source, changed = Path(path).read_bytes(), os.stat(path).st_mtime
            except OSError:
                continue
            is_settled = not started < changed < time.time()
            name = path[len(str(root)) :].replace(os.sep, "/")
            parts.append([name, digest(source) if is_settled else uuid.uuid4().hex])
            if path.endswith(".py"):
                _scan(b"\n" + source, code)
    code.digest = digest_json(sorted(parts))
    return code


def _scan(source: bytes, code: Code) -> None:
    for origin, listed in _IMPORTED.findall(source):
        names = (name.split()[0] for name in (origin or listed).decode().split(",") if name.strip())
        code.imports.update(name.partition(".")[0] for name in names)
    if any(word in source for word in (b"import_module", b"find_spec", b"__import__")):
        code.imports.update(name.decode() for name in _IMPORTED_BY_NAME.findall(source))
    code.variables.update(name.decode() for name in _VARIABLE.findall(source))
    code.nodes.update(name.decode(errors="replace") for name in _NODE_LOOKUP.findall(source))
    for names in _GLOBALS.findall(source):
        code.globals.update(name.strip() for name in names.decode().split(","))


def _files(root: Path) -> Iterator[str]:
    if root.is_file():
        yield str(root)
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in _NOT_CODE and name[0] != "."]
        yield from (os.path.join(folder, name) for name in files)
